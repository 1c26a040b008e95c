"""Gives each thread its own copy of a small sum over the batch, so that it can add its samples while they are hot."""

from __future__ import annotations

import math
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.ir.types import FLOAT32, FLOAT64
from nnspec.loops.expr import Expr, Ref, as_expr, cast, load
from nnspec.loops.index import BATCH, THREAD, ZERO, term
from nnspec.loops.nest import Buffer, Nest, Store, Unit, axes_for

MOST_FLOAT32_ADDITIONS = 4096  # to one cell; more would drift


def privatize(units: list[Unit], machine: Machine) -> list[Unit]:
    """Each such nest becomes three: clear the copy, add to it, and sum the copies."""
    chosen = [unit for unit in units if isinstance(unit, Nest) and _gains(unit, machine)]
    replaced = {nest.writes[0]: nest for nest in chosen}
    result: list[Unit] = []
    for unit in units:
        if isinstance(unit, Nest) and unit.writes[0] in replaced:
            result += _in_three(unit, machine.threads) if replaced[unit.writes[0]] is unit else []
        else:
            result.append(unit)
    return result


def _gains(nest: Nest, machine: Machine) -> bool:
    sums = BATCH in nest.reduced and nest.stores[0].value.op == "total"
    if not sums and BATCH not in nest.overlapping:
        return False
    read = sum(buffer.nbytes for buffer in nest.reads if buffer.batched)
    shared_evenly = nest.extents[BATCH] >= machine.threads
    is_near = nest.writes[0].nbytes <= machine.far  # or else each chunk would fetch the sum from main memory
    return shared_evenly and is_near and read > max(machine.block, 2 * machine.threads * nest.writes[0].nbytes)


def _in_three(nest: Nest, threads: int) -> list[Nest]:
    ((ref, value, _),) = nest.stores
    result = ref.buffer
    additions = math.prod(nest.extents[axis] for axis in {BATCH, *nest.overlapping})
    dtype = FLOAT64 if additions > MOST_FLOAT32_ADDITIONS else FLOAT32
    copies = Buffer(f"{result.name}_parts", (threads, *result.shape), dtype=dtype)
    axes, at = axes_for(result.shape, batched=False)
    blank = Nest(axes, (), section=nest.section, origin=nest.origin)
    part = cast(load(copies, (term("r0") if threads > 1 else ZERO, *at)), FLOAT32)
    total = Expr("total", (part,)) if threads > 1 else part
    return [
        replace(blank, stores=(Store(Ref(copies, (term(THREAD), *at)), as_expr(0.0)),), private=True),
        replace(nest, stores=(Store(Ref(copies, (term(THREAD), *ref.indices)), value, adds=True),), private=True),
        replace(blank, stores=(Store(Ref(result, at), total),), reduced={"r0": threads} if threads > 1 else {}),
    ]
