"""The compiler's passes, in order."""

from __future__ import annotations

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from nnspec.ir.autodiff import differentiate
from nnspec.ir.stage import Stage
from nnspec.loops.index import BATCH, TIME
from nnspec.loops.nest import Role, Section, Unit, all_nests, each_nest
from nnspec.loops.schedule import Machine
from nnspec.passes.chunking import chunk
from nnspec.passes.coalescing import coalesce
from nnspec.passes.fusion import fuse
from nnspec.passes.layout import lay_out
from nnspec.passes.lowering import lower
from nnspec.passes.memory import plan_memory
from nnspec.passes.packing import pack
from nnspec.passes.plan import Plan
from nnspec.passes.privatizing import privatize
from nnspec.passes.rewrites import recompute_transforms, simplify
from nnspec.passes.sequencing import Sequencer
from nnspec.passes.tiling import rough_cycles
from nnspec.passes.widening import widen

CYCLES_PER_TRAINING_THREAD = 50_000  # of a step, to repay a thread
CYCLES_TO_JOIN_INFERENCE = 6_000  # that each further thread costs all of them, at the start and at barriers
FLOATS_READ_PER_CYCLE = 4  # of weights that are too large for one core's cache
MOST_CYCLES_PASSING_WEIGHTS = 100_000  # small weights go from core to core each step; large ones are divided


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The passes make many small objects and few cycles. Looking for those would take a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collecting()
def plan(stage: Stage, machine: Machine, every_thread: bool = False) -> Plan:
    """Small stages get fewer of the machine's threads, unless `every_thread`."""
    stage = simplify(stage, machine)
    stage = differentiate(stage)
    stage = recompute_transforms(stage, machine)
    units = lower(stage)
    if not every_thread:
        machine = replace(machine, threads=_useful_threads(units, machine))
    units = privatize(units, machine)
    units = fuse(units)
    units, layouts = lay_out(units, machine)
    units = each_nest(units, lambda nest: coalesce(nest, machine, keep=(BATCH, TIME)))
    units = pack(units, layouts, machine)
    units = each_nest(units, lambda nest: widen(nest, layouts, machine))
    sequencer = Sequencer(machine)
    sections = {
        section: sequencer.steps(chunk([unit for unit in units if unit.section is section], machine))
        for section in Section
    }
    return plan_memory(sections, layouts, sequencer.moves, machine.threads)


def _useful_threads(units: list[Unit], machine: Machine) -> int:
    nests = [nest for nest in all_nests(units) if nest.section is not Section.PREPARE]
    cycles = sum(rough_cycles(nest, machine) for nest in nests)
    if any(nest.section is Section.BACKWARD for nest in nests):
        updated = sum(buffer.size for nest in nests for buffer in nest.writes if buffer.role is Role.VARIABLE)
        useful = cycles / (CYCLES_PER_TRAINING_THREAD + min(updated, MOST_CYCLES_PASSING_WEIGHTS))
    else:
        weights = sum(ref.buffer.size for n in nests if n.product for ref in n.operands if not ref.buffer.batched)
        reading = weights / FLOATS_READ_PER_CYCLE if weights > machine.level2 else 0
        useful = math.sqrt(max(cycles, reading) / CYCLES_TO_JOIN_INFERENCE)
    return max(1, min(machine.threads, int(useful)))
