"""Index arithmetic: a constant plus multiples of loop counters."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

# Three axes have a meaning to the passes; a nest's others are numbered.
BATCH, TIME, THREAD = "n", "t", "thread"


class Digit(NamedTuple):
    """`axis // block` if `high`, else `axis % block`: how a blocked layout is addressed."""

    axis: str
    block: int
    high: bool

    def at(self, position: int) -> int:
        return position // self.block if self.high else position % self.block


@dataclass(frozen=True, slots=True)
class Index:
    """Each term is an axis's name, a Digit, or a loaded id (an Expr), with its coefficient."""

    terms: frozenset[tuple[Hashable, int]] = frozenset()
    offset: int = 0

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other)
        terms = dict(self.terms)
        for atom, coefficient in other.terms:
            terms[atom] = terms.get(atom, 0) + coefficient
        return Index(frozenset(terms.items()), self.offset + other.offset)

    def __sub__(self, other: int) -> Index:
        return self + -other

    def __mul__(self, factor: int) -> Index:
        terms = frozenset((atom, coefficient * factor) for atom, coefficient in self.terms if factor)
        return Index(terms, self.offset * factor)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, block: int) -> Index:
        return self._digit(block, high=True)

    def __mod__(self, block: int) -> Index:
        return self._digit(block, high=False)

    def _digit(self, block: int, high: bool) -> Index:
        assert self.axis is not None
        return term(Digit(self.axis, block, high))

    @property
    def axis(self) -> str | None:
        """The axis that this index is, if it is just that."""
        if len(self.terms) != 1 or self.offset:
            return None
        ((atom, coefficient),) = self.terms
        return atom if isinstance(atom, str) and coefficient == 1 else None

    @property
    def axes(self) -> set[str]:
        """The axes that it depends on directly, not through a loaded id."""
        return {atom if isinstance(atom, str) else atom.axis for atom, _ in self.terms if isinstance(atom, str | Digit)}

    @property
    def blocks(self) -> dict[str, int]:
        return {atom.axis: atom.block for atom, _ in self.terms if isinstance(atom, Digit)}

    def shift(self, moves: Mapping[str, int]) -> int:
        """How far the index moves when its axes move from zero, or from the start of a block."""
        distance = 0
        for atom, coefficient in self.terms:
            if isinstance(atom, str):
                distance += coefficient * moves.get(atom, 0)
            elif isinstance(atom, Digit):
                distance += coefficient * atom.at(moves.get(atom.axis, 0))
        return distance

    def stride(self, axis: str) -> int:
        return self.shift({axis: 1})

    def renamed(self, names: Mapping[str, str | None]) -> Index:
        """An axis renamed to None is held at zero."""
        terms: list[tuple[Hashable, int]] = []
        for atom, coefficient in self.terms:
            if isinstance(atom, Digit):
                name = names.get(atom.axis, atom.axis)
                terms += [(atom._replace(axis=name), coefficient)] if name else []
            elif new := names.get(atom, atom) if isinstance(atom, str) else atom:
                terms.append((new, coefficient))
        return Index(frozenset(terms), self.offset)


ZERO = Index()


def term(atom: Hashable) -> Index:
    return Index(frozenset({(atom, 1)}))


def row_major(indices: Iterable[Index], lengths: Iterable[int]) -> Index:
    position = ZERO
    for index, length in zip(indices, lengths, strict=True):
        position = position * length + index
    return position
