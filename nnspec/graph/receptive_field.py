"""Which cells of the input each cell of a step's result depends on: its receptive field, and whether it sees ahead."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.ir.types import Shape
from nnspec.layers.shapes import extent
from nnspec.layers.windows import Window

_LONGEST_PATTERN = 1024


@dataclass(frozen=True)
class ReceptiveField:
    """Along one axis: the first and last input cell behind each cell of a pattern that repeats, `advance` cells on.

    The pattern is longer than one cell only after an enlargement. Padding counts as cells, as in textbooks.
    """

    length: int  # of the input
    pattern: tuple[tuple[float, float], ...] = ((0, 0),)
    advance: int = 1

    def cells(self, position: int) -> tuple[float, float]:
        rounds, phase = divmod(position, len(self.pattern))
        first, last = self.pattern[phase]
        return first + rounds * self.advance, last + rounds * self.advance

    @property
    def size(self) -> int:
        widest = max(last - first + 1 for first, last in self.pattern)
        return int(widest) if math.isfinite(widest) else self.length

    @property
    def sees_ahead(self) -> bool:
        return self.advance > len(self.pattern) or any(last > at for at, (_, last) in enumerate(self.pattern))

    @property
    def whole(self) -> ReceptiveField:
        return ReceptiveField(self.length, ((-math.inf, math.inf),))

    @property
    def with_all_earlier(self) -> ReceptiveField:
        return ReceptiveField(self.length, tuple((-math.inf, last) for _, last in self.pattern), self.advance)

    def through(self, window: Window) -> ReceptiveField:
        period, stride = len(self.pattern), window.slide.stride
        common = 1 if window.transposed else math.gcd(period, stride)
        count, rounds = (period * stride, 1) if window.transposed else (period // common, stride // common)
        if count > _LONGEST_PATTERN or self.advance * rounds > 2**60:
            return self.whole
        pattern = ((self.cells(first)[0], self.cells(last)[1]) for first, last in map(window.cells, range(count)))
        return ReceptiveField(self.length, tuple(pattern), self.advance * rounds)

    def joined(self, other: ReceptiveField) -> ReceptiveField:
        count = math.lcm(len(self.pattern), len(other.pattern))
        advances = {field.advance * count // len(field.pattern) for field in (self, other)}
        if count > _LONGEST_PATTERN:
            return self.whole
        pairs = ((self.cells(at), other.cells(at)) for at in range(count))
        pattern = tuple((min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs)
        return ReceptiveField(max(self.length, other.length), pattern, max(advances))


def receptive_fields(network: Network) -> dict[str, Shape]:
    return {name: tuple(field.size for field in axes) for name, axes in _fields(network).items()}


def seeing_ahead(network: Network) -> set[str]:
    """The steps whose result at some time step depends on a later one."""
    return {name for name, axes in _fields(network).items() if any(field.sees_ahead for field in axes)}


def _fields(network: Network) -> dict[str, tuple[ReceptiveField, ...]]:
    """For each step, the field along each spatial or time axis of the input. A vector has none."""
    found: dict[str, tuple[ReceptiveField, ...]] = {}
    for name, step in network.steps.items():
        if step.is_input:
            found[name] = tuple(map(ReceptiveField, step.shape if step.ids else extent(step.shape)))
        else:
            found[name] = _after(step, _joined([found[source] for source in step.inputs]))
    return found


def _joined(branches: Sequence[tuple[ReceptiveField, ...]]) -> tuple[ReceptiveField, ...]:
    result = max(branches, key=len, default=())
    for branch in branches:
        if len(branch) == len(result):
            result = tuple(map(ReceptiveField.joined, result, branch))
    return result


def _after(step: LayerNode, axes: tuple[ReceptiveField, ...]) -> tuple[ReceptiveField, ...]:
    if isinstance(step.reads, tuple) and len(step.reads) == len(axes):
        return tuple(map(ReceptiveField.through, axes, step.reads))
    if step.reads == "same":
        return axes
    return tuple(field.with_all_earlier if step.reads == "earlier" else field.whole for field in axes)
