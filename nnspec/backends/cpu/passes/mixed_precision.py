"""Chooses the products that take bfloat16 operands, and the buffers that are stored as bfloat16.

A load from such a buffer gives a float32 and a store rounds one, so no other nest changes.
"""

from __future__ import annotations

import math
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.ir.scalar import OPERATIONS
from nnspec.ir.types import BFLOAT16, FLOAT32
from nnspec.loops.expr import Ref
from nnspec.loops.index import BATCH, TIME
from nnspec.loops.nest import Buffer, Nest, Role, Scan, Unit, all_nests, each_nest, unchanging


def use_bfloat16(units: list[Unit], machine: Machine) -> list[Unit]:
    """Changes the buffers' types in place."""
    constant, narrowable = unchanging(units), _narrowable(all_nests(units))

    def chosen(nest: Nest) -> Nest:
        gains = nest.product and not nest.precision and _gains(nest, constant, narrowable, machine)
        return replace(nest, precision=BFLOAT16) if gains else nest

    units = each_nest(units, chosen)
    operands = {ref.buffer for nest in all_nests(units) if nest.precision is BFLOAT16 for ref in nest.operands}
    carried = {
        buffer for unit in units if isinstance(unit, Scan) for buffer in unit.writes
    }  # would add up its rounding
    for buffer in narrowable - (carried - operands):
        if buffer in operands or (buffer.batched and buffer.nbytes > machine.level2 * machine.threads):
            buffer.dtype = BFLOAT16
    return units


def pairable_axes(nest: Nest, machine: Machine) -> list[str]:
    """The reduced axes whose terms can be taken two at a time. A pair of samples must fall to one thread."""
    return [r for r, n in nest.reduced.items() if n % (2 * machine.threads if r == BATCH and nest.private else 2) == 0]


def cells_met(ref: Ref, nest: Nest) -> int:
    """Counting a cell once for each window that it lies in."""
    return math.prod(extent for axis, extent in nest.extents.items() if axis in ref.axes)


def _gains(nest: Nest, constant: set[Buffer], narrowable: set[Buffer], machine: Machine) -> bool:
    def pairing_cycles(ref: Ref, axis: str) -> float:
        if ref.buffer in constant or (ref.buffer in narrowable and ref.indices[-1].stride(axis) == 1):
            return 0
        if TIME in nest.axes and ref.buffer.batched:
            return math.inf  # nothing is copied between the steps of a recurrence
        cells = min(ref.buffer.size, cells_met(ref, nest)) if axis == BATCH else cells_met(ref, nest)
        is_far = not ref.buffer.batched and ref.buffer.nbytes > machine.far
        return cells * (machine.pairing_far if is_far else machine.pairing)

    costs = (sum(pairing_cycles(ref, axis) for ref in nest.operands) for axis in pairable_axes(nest, machine))
    saved = nest.iterations / (4 * machine.lanes)  # half of the time at two multiply-adds a cycle
    return not _is_depthwise(nest) and min(costs, default=math.inf) < saved


def _is_depthwise(nest: Nest) -> bool:
    """Whether both operands' features lie along the result's, so that neither is broadcast."""
    return any(all(ref.indices[-1].stride(axis) == 1 for ref in nest.operands) for axis in nest.axes)


def _narrowable(nests: list[Nest]) -> set[Buffer]:
    exact = {ref.buffer for nest in nests for ref, _, adds in nest.stores if adds}
    exact |= {buffer for nest in nests if nest.precision is FLOAT32 for buffer in nest.buffers}
    # A maximum must still equal the value that it came from.
    maxima = {buffer for nest in nests if any(x.op == "largest" for x in nest.reductions) for buffer in nest.writes}
    comparisons = (x for nest in nests for x in nest.exprs if x.op in OPERATIONS and OPERATIONS[x.op].compares)
    sides = (side for x in comparisons if all(arg.op != "number" for arg in x.args) for side in x.args)
    exact |= maxima & {side.data.buffer for side in sides if side.op == "load"}
    written = {buffer for nest in nests for buffer in nest.writes}
    return {buffer for buffer in written - exact if buffer.role is Role.SCRATCH and buffer.dtype is FLOAT32}
