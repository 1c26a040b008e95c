"""Copies a product's operand into panels when it lies the wrong way for the best tile, as a transposed weight does."""

from __future__ import annotations

from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.layout import Layouts, arrange
from nnspec.backends.cpu.passes.tiling import choose_tiling, scattered
from nnspec.loops.expr import Expr, Ref, Rewriter
from nnspec.loops.index import BATCH, TIME, term
from nnspec.loops.nest import Buffer, Nest, Role, Scan, Section, Store, Unit, all_nests


def pack(units: list[Unit], layouts: Layouts, machine: Machine) -> list[Unit]:
    """Adds the new buffers to `layouts`."""
    changing = {buffer for nest in all_nests(units) if nest.section is not Section.PREPARE for buffer in nest.writes}
    result: list[Unit] = []
    for unit in units:
        nests = []
        for nest in unit.nests:
            for operand, vector in _to_pack(nest, isinstance(unit, Scan), machine):
                fixed = operand.buffer not in changing and operand.buffer.role in (Role.SCRATCH, Role.VARIABLE)
                copying = _packing(nest, operand, vector, layouts, machine)
                result.append(replace(copying, section=Section.PREPARE) if fixed else copying)
                nest = nest.rewritten(Rewriter(loads={operand: Expr("load", data=copying.stores[0].ref)}))
            nests.append(nest)
        result.append(replace(unit, nests=tuple(nests)) if isinstance(unit, Scan) else nests[0])
    return result


def _to_pack(nest: Nest, in_scan: bool, machine: Machine) -> list[tuple[Ref, str]]:
    if not nest.product:
        return []
    # A copy is made before the scan starts, so only of what all its steps share.
    packable = [ref for ref in nest.operands if not (in_scan and (ref.buffer.batched or TIME in ref.axes))]
    vector = choose_tiling(nest, machine, packable).vector
    return [(ref, vector) for ref in packable if vector and scattered(ref, vector)]


def _packing(nest: Nest, operand: Ref, vector: str, layouts: Layouts, machine: Machine) -> Nest:
    names = [axis for axis in nest.extents if axis in operand.axes]
    names.sort(key=lambda axis: (axis == vector, axis != BATCH))
    axes = {axis: nest.extents[axis] for axis in names}
    buffer = Buffer(
        f"{operand.buffer.name}_packed", tuple(axes.values()), batched=BATCH in names[:-1], dtype=operand.buffer.dtype
    )
    in_panels = not buffer.batched and buffer.nbytes > machine.level1 and axes[vector] > machine.panel
    layouts[buffer] = arrange(buffer, range(len(axes)), machine, panels=in_panels)
    place = Ref(buffer, (layouts[buffer].address([term(axis) for axis in axes]),))
    return Nest(axes, (Store(place, Expr("load", data=operand)),), section=nest.section, origin=nest.origin)
