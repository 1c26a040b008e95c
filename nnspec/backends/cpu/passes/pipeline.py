"""The compiler's passes, in order."""

from __future__ import annotations

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.batch_tiling import tile_batch
from nnspec.backends.cpu.passes.coalescing import coalesce
from nnspec.backends.cpu.passes.insert_barriers import Sequencer
from nnspec.backends.cpu.passes.layout import lay_out
from nnspec.backends.cpu.passes.memory import plan_memory
from nnspec.backends.cpu.passes.packing import pack
from nnspec.backends.cpu.passes.pad_to_vector import pad_to_vector
from nnspec.backends.cpu.passes.plan import Plan
from nnspec.backends.cpu.passes.privatize import privatize
from nnspec.backends.cpu.passes.tiling import rough_cycles
from nnspec.ir.autodiff import differentiate
from nnspec.ir.program import Program
from nnspec.loops.index import BATCH, TIME
from nnspec.loops.nest import Role, Section, Unit, all_nests, each_nest
from nnspec.passes.fusion import fuse
from nnspec.passes.lowering import lower
from nnspec.passes.rewrites import recompute_transforms, simplify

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
def plan(program: Program, machine: Machine, every_thread: bool = False) -> Plan:
    """Small stages get fewer of the machine's threads, unless `every_thread`."""
    program = simplify(program, machine)
    program = differentiate(program)
    program = recompute_transforms(program, machine)
    units = lower(program)
    if not every_thread:
        machine = replace(machine, threads=_useful_threads(units, machine))
    units = privatize(units, machine)
    units = fuse(units)
    units, layouts = lay_out(units, machine)
    units = each_nest(units, lambda nest: coalesce(nest, machine, keep=(BATCH, TIME)))
    units = pack(units, layouts, machine)
    units = each_nest(units, lambda nest: pad_to_vector(nest, layouts, machine))
    sequencer = Sequencer(machine)
    sections = {
        section: sequencer.steps(tile_batch([unit for unit in units if unit.section is section], machine))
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
