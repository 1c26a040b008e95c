"""Where each cell of a buffer lies: axis order, blocking, halos and padding. Afterwards every index is an address."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnspec.backends.cpu.machine import LINE, Machine
from nnspec.ir.types import Shape
from nnspec.loops.expr import Ref, Rewriter
from nnspec.loops.index import ZERO, Index
from nnspec.loops.nest import Buffer, Nest, Unit, all_nests, each_nest

MOST_PADDING = 4 / 3  # a row is padded to whole vectors if it grows by no more than this
LONG_ROW = 6 * LINE  # a longer row starts on a cache line, at a small cost in memory


class Layout(NamedTuple):
    """In cells, not bytes."""

    shape: Shape
    strides: tuple[int, ...]
    size: int
    start: int = 0  # where cell zero lies, past the halo
    blocked: int | None = None  # this axis is cut into panels, which lie one after another
    panel: int = 0
    panel_stride: int = 0
    padded_row: int = 0  # the innermost axis's length, if each of its rows is padded to whole vectors

    def address(self, indices: Sequence[Index]) -> Index:
        address = ZERO + self.start
        for axis, (index, stride) in enumerate(zip(indices, self.strides)):
            if axis == self.blocked:
                address += index // self.panel * self.panel_stride + index % self.panel
            else:
                address += index * stride
        return address

    def pieces(self, memory: np.ndarray, array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Matching views of the laid-out memory and of an ordinary array, for copying either way."""
        strides = [stride * memory.itemsize for stride in self.strides]
        if self.blocked is None:
            parts = [array]
        else:
            parts = np.split(array, range(self.panel, self.shape[self.blocked], self.panel), self.blocked)
        starts = (self.start + number * self.panel_stride for number in range(len(parts)))
        return [(np.lib.stride_tricks.as_strided(memory[at:], x.shape, strides), x) for at, x in zip(starts, parts)]


Layouts = dict[Buffer, Layout]


def lay_out(units: list[Unit], machine: Machine) -> tuple[list[Unit], Layouts]:
    nests = all_nests(units)
    uses: dict[Buffer, list[tuple[Nest, Ref]]] = defaultdict(list)
    for nest in nests:
        for ref in nest.refs:
            uses[ref.buffer].append((nest, ref))

    layouts: Layouts = {}
    for buffer, used in uses.items():
        if buffer.external:
            layouts[buffer] = _plain(buffer.shape)
        elif buffer.batched or buffer.fill is not None:
            layouts[buffer] = arrange(buffer, range(len(buffer.shape)), machine, halo=_halo(buffer, used))
        else:
            layouts[buffer] = _for_weights(buffer, used, layouts, machine)
        if used[0][0].private and buffer in used[0][0].writes:
            layouts[buffer] = _threads_apart(layouts[buffer], buffer.dtype.itemsize, machine)

    addressing = Rewriter(ref=lambda ref: Ref(ref.buffer, (layouts[ref.buffer].address(ref.indices),)))
    return each_nest(units, lambda nest: nest.rewritten(addressing)), layouts


def _plain(shape: Shape) -> Layout:
    strides = (math.prod(shape[axis + 1 :]) if length > 1 else 0 for axis, length in enumerate(shape))
    return Layout(shape, tuple(strides), math.prod(shape))


def arrange(
    buffer: Buffer, order: Sequence[int], machine: Machine, halo: Sequence[tuple[int, int]] = (), panels: bool = False
) -> Layout:
    """`order` lists the axes from the outermost; with `panels`, the innermost is cut into blocks."""
    shape, itemsize = buffer.shape, buffer.dtype.itemsize
    line, aliasing = LINE // itemsize, machine.aliasing // itemsize
    halo = halo or [(0, 0)] * len(shape)
    lengths = [length + sum(margins) for length, margins in zip(shape, halo)]
    row = shape[order[-1]] if order and not any(halo[order[-1]]) else 0
    whole = machine.whole_vectors(row)
    padded = row < whole and (panels or (row > 4 and whole <= MOST_PADDING * row))
    if panels or padded:
        lengths[order[-1]] = machine.panel if panels else whole
    strides, size = [0] * len(shape), 1
    for axis in (axis for axis in reversed(order) if lengths[axis] > 1):
        is_row = size == lengths[order[-1]]
        size += -size % line if is_row and size * itemsize > LONG_ROW else 0
        size += line if size % (aliasing // 2 if is_row else aliasing) == 0 else 0  # products walk down rows
        strides[axis] = size
        size *= lengths[axis]
    start = sum(before * stride for (before, _), stride in zip(halo, strides))
    layout = Layout(shape, tuple(strides), size, start, padded_row=row if padded else 0)
    if not panels:
        return layout
    size += line if size % aliasing == 0 else 0
    count = -(-row // machine.panel)
    return layout._replace(size=size * count, blocked=order[-1], panel=machine.panel, panel_stride=size)


def _threads_apart(layout: Layout, itemsize: int, machine: Machine) -> Layout:
    """Threads' copies lie along axis 0."""
    stride = machine.thread_stride(layout.size // layout.shape[0] * itemsize) // itemsize
    return layout._replace(strides=(stride, *layout.strides[1:]), size=stride * layout.shape[0])


def _halo(buffer: Buffer, used: list[tuple[Nest, Ref]]) -> list[tuple[int, int]]:
    """How far out of bounds each axis is read."""
    if buffer.fill is None:
        return []
    low, high = [0] * len(buffer.shape), [length - 1 for length in buffer.shape]
    for nest, ref in used:
        ends = {axis: extent - 1 for axis, extent in nest.extents.items()}
        for axis, index in enumerate(ref.indices):
            low[axis] = min(low[axis], index.offset)
            high[axis] = max(high[axis], index.offset + index.shift(ends))
    return [(-first, last + 1 - length) for first, last, length in zip(low, high, buffer.shape)]


def _for_weights(buffer: Buffer, used: list[tuple[Nest, Ref]], layouts: Layouts, machine: Machine) -> Layout:
    """Suits the first nest that visits it, or copies a neighbour there, as a momentum does its weight."""
    nest, ref = used[0]
    loops = [*nest.reduced, *nest.axes]
    nearness: list[float] = [
        max((loops.index(axis) for axis in index.axes if axis in loops), default=-1) for index in ref.indices
    ]
    like = next((layouts[other.buffer] for other in nest.refs if _is_neighbour(other, ref, layouts)), None)
    if like:
        strides = _strides_by_axis(like, next(other for other in nest.refs if _is_neighbour(other, ref, layouts)))
        nearness = [-strides.get(index.axis, like.size) for index in ref.indices]
    if ref.ids or nest.private:
        nearness[0] = -math.inf
    order = sorted(range(len(buffer.shape)), key=lambda axis: (buffer.shape[axis] > 1, nearness[axis]))

    multiplied = any(n.product and r in n.operands and r.indices[order[-1]].axis in n.axes for n, r in used if order)
    wants_panels = (like and like.panel) or (multiplied and buffer.nbytes > machine.level1)
    blockable = order and all(r.indices[order[-1]].axis for _, r in used) and buffer.shape[order[-1]] > machine.panel
    return arrange(buffer, order, machine, panels=bool(wants_panels and blockable and not nest.private))


def _is_neighbour(other: Ref, ref: Ref, layouts: Layouts) -> bool:
    laid_out = other.buffer in layouts and not other.buffer.batched and not other.buffer.external
    return laid_out and other.axes == ref.axes and other.buffer.size == ref.buffer.size


def _strides_by_axis(layout: Layout, ref: Ref) -> dict[str | None, int]:
    return {index.axis: stride for index, stride in zip(ref.indices, layout.strides) if index.axis}
