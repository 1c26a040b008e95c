"""The scalar formulas in a nest's body. Equal formulas are one object, so sharing work needs no pass."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from nnspec.ir.scalar import OPERATIONS, Arithmetic
from nnspec.ir.types import BFLOAT16, BOOL, FLOAT32, INT32, PAIR, DType
from nnspec.loops.index import Index, term

REDUCTIONS = ("total", "largest")  # over all of the nest's reduced axes
_COSTS = {"number": 0, "cast": 0, "random": 20}


class Ref(NamedTuple):
    """A cell of a buffer: one index for each of its axes, or, once it is laid out, one address."""

    buffer: Any
    indices: tuple[Index, ...]
    paired: bool = False  # whether the address counts pairs of cells, which are loaded together as bfloat16

    @property
    def itemsize(self) -> int:
        return self.buffer.dtype.itemsize * (1 + self.paired)

    @property
    def address(self) -> Index:
        (address,) = self.indices
        return address

    @property
    def ids(self) -> list[Expr]:
        """The loaded values that it is indexed by."""
        return [atom for index in self.indices for atom, _ in index.terms if isinstance(atom, Expr)]

    @property
    def axes(self) -> frozenset[str]:
        return frozenset().union(*(index.axes for index in self.indices), *(id.axes for id in self.ids))


class Expr(Arithmetic):
    """`op` is a scalar operation, a reduction, or one of these, whose `data` is:

    number: a bool, an int or a float. position: an Index. load: a Ref. cast: the type.
    random: the salt (its arguments are a key and a position).

    `pair` rounds two floats into one value, and the product of two pairs is their dot product.
    """

    __slots__ = ("__weakref__", "args", "axes", "data", "dtype", "op")
    _known: ClassVar[WeakValueDictionary[Hashable, Expr]] = WeakValueDictionary()

    op: str
    args: tuple[Expr, ...]
    data: Any
    dtype: DType
    axes: frozenset[str]  # all that it mentions, also inside reductions

    def __new__(cls, op: str, args: tuple[Expr, ...] = (), data: Any = None) -> Expr:
        if (op in OPERATIONS or op == "cast") and all(arg.op == "number" for arg in args):
            with np.errstate(all="ignore"):
                value = args[0].data if op == "cast" else OPERATIONS[op].evaluate(*(np.array(x.data) for x in args))
            return as_expr(_result_type(op, args, data).scalar(value))
        key = (op, args, repr(data) if op == "number" else data)
        self = cls._known.get(key)
        if self is None:
            self = super().__new__(cls)
            self.op, self.args, self.data, self.dtype = op, args, data, _result_type(op, args, data)
            own = data.axes if op in ("load", "position") else ()
            self.axes = frozenset(own).union(*(arg.axes for arg in args))
            cls._known[key] = self
        return self

    @classmethod
    def apply(cls, name: str, *args: Any) -> Expr:
        return cls(name, tuple(map(as_expr, args)))

    @property
    def parts(self) -> Iterable[Expr]:
        return self.data.ids if self.op == "load" else self.args

    @property
    def cost(self) -> int:
        """Of this operation alone, in vector instructions."""
        return OPERATIONS[self.op].cost if self.op in OPERATIONS else _COSTS.get(self.op, 1)


def _result_type(op: str, args: tuple[Expr, ...], data: Any) -> DType:
    match op:
        case "number":
            return BOOL if isinstance(data, bool) else INT32 if isinstance(data, int) else FLOAT32
        case "load":
            return PAIR if data.paired else FLOAT32 if data.buffer.dtype is BFLOAT16 else data.buffer.dtype
        case "pair":
            return PAIR
        case "mul" if args[0].dtype is PAIR:
            return FLOAT32
        case "cast" | "position" | "random":
            return data if op == "cast" else INT32 if op == "position" else FLOAT32
    return BOOL if op in OPERATIONS and OPERATIONS[op].compares else args[-1].dtype


def as_expr(value: Expr | float) -> Expr:
    """A number's type is its Python type. Nothing is promoted: an operation's operands must have one type."""
    return value if isinstance(value, Expr) else Expr("number", data=value)


def cast(value: Expr, dtype: DType) -> Expr:
    return value if value.dtype is dtype else Expr("cast", (value,), dtype)


def load(buffer: Any, indices: Iterable[Index]) -> Expr:
    return Expr("load", data=Ref(buffer, tuple(indices)))


def walk(roots: Iterable[Expr], into_reductions: bool = True) -> list[Expr]:
    """Every distinct part of the roots, each after its own parts."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            if into_reductions or expr.op not in REDUCTIONS:
                for part in expr.parts:
                    visit(part)
            seen[expr] = None

    for root in roots:
        visit(root)
    return list(seen)


class Rewriter:
    """Copies formulas with their indices, then their cells, then their loads replaced."""

    def __init__(
        self,
        index: Callable[[Index], Index] = lambda index: index,
        ref: Callable[[Ref], Ref] = lambda ref: ref,
        loads: dict[Ref, Expr] | None = None,
        without_reductions: bool = False,
    ) -> None:
        self._without_reductions = without_reductions
        self._index, self._ref, self._loads = index, ref, loads or {}
        self._done: dict[Expr, Expr] = {}

    def ref(self, ref: Ref) -> Ref:
        indices = map(self._with_new_ids, ref.indices) if ref.ids else ref.indices
        return self._ref(Ref(ref.buffer, tuple(map(self._index, indices)), ref.paired))

    def _with_new_ids(self, index: Index) -> Index:
        terms = (term(self.expr(atom) if isinstance(atom, Expr) else atom) * factor for atom, factor in index.terms)
        return sum(terms, Index(offset=index.offset))

    def expr(self, expr: Expr) -> Expr:
        if expr not in self._done:
            if expr.op == "load":
                ref = self.ref(expr.data)
                self._done[expr] = self._loads.get(ref) or Expr("load", data=ref)
            elif expr.op in REDUCTIONS and self._without_reductions:
                self._done[expr] = self.expr(expr.args[0])
            else:
                data = self._index(expr.data) if expr.op == "position" else expr.data
                self._done[expr] = Expr(expr.op, tuple(map(self.expr, expr.args)), data)
        return self._done[expr]
