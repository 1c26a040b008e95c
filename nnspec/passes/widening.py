"""Lets a loop run on into the padding of its rows, so that its last vector is a whole one.

What lands in the padding is junk, and stays there: only a widened loop reads it, and none of those is a reduction.
"""

from __future__ import annotations

from dataclasses import replace

from nnspec.loops.expr import Ref
from nnspec.loops.nest import Nest
from nnspec.loops.schedule import Machine
from nnspec.passes.layout import Layouts


def widen(nest: Nest, layouts: Layouts, machine: Machine) -> Nest:
    def walks_padded_rows(ref: Ref, axis: str) -> bool:
        return ref.address.stride(axis) == 1 and layouts[ref.buffer].padded_row == nest.axes[axis]

    def widened(axis: str, extent: int) -> int:
        moving = [ref for ref in nest.refs if axis in ref.axes]
        chooses_rows = any(axis in id.axes for ref in nest.refs for id in ref.ids)
        may = axis not in nest.overlapping and not chooses_rows and all(walks_padded_rows(r, axis) for r in moving)
        return machine.whole_vectors(extent) if may else extent

    return replace(nest, axes={axis: widened(axis, extent) for axis, extent in nest.axes.items()})
