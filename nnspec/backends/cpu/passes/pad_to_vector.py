"""Lets a loop run on into the padding of its rows, so that its last vector is a whole one.

What lands in the padding is junk, and stays there: only a widened loop reads it, and none of those is a reduction.
"""

from __future__ import annotations

from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.layout import Layouts
from nnspec.loops.expr import Ref
from nnspec.loops.index import BATCH, TIME
from nnspec.loops.nest import Nest


def pad_to_vector(nest: Nest, layouts: Layouts, machine: Machine) -> Nest:
    def walks_padded_rows(ref: Ref, axis: str) -> bool:
        return ref.address.stride(axis) == 1 and layouts[ref.buffer].padded_row == nest.axes[axis]

    fixed = nest.overlapping.union((BATCH, TIME), *(id.axes for ref in nest.refs for id in ref.ids))

    def widens(axis: str) -> bool:
        return axis not in fixed and all(walks_padded_rows(ref, axis) for ref in nest.refs if axis in ref.axes)

    return replace(nest, axes={axis: machine.whole_vectors(n) if widens(axis) else n for axis, n in nest.axes.items()})
