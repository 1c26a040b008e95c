"""Turns phases into calls, and puts a barrier wherever a thread could meet another's writes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from nnspec.loops.index import BATCH, THREAD, TIME
from nnspec.loops.nest import Buffer, Nest, Scan, Unit
from nnspec.loops.schedule import Machine
from nnspec.passes.chunking import ChunkLoop
from nnspec.passes.coalescing import coalesce
from nnspec.passes.plan import Barrier, Call, OverSamples, OverTime, Step, Workers, calls
from nnspec.passes.scheduling import schedule

Moves = dict[Buffer, dict[str, int]]  # how far a buffer's pointer moves along the axes that the caller loops over


class Sequencer:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.moves: Moves = defaultdict(dict)

    def steps(self, phases: list[Nest | ChunkLoop]) -> list[Step]:
        steps = [self._loop(phase) if isinstance(phase, ChunkLoop) else self._whole(phase) for phase in phases]
        return _with_barriers(steps)

    def _loop(self, loop: ChunkLoop) -> Step:
        return OverSamples(loop.batch, loop.size, [self._unit(unit, loop.size) for unit in loop.units])

    def _unit(self, unit: Unit, samples: int) -> Call | OverTime:
        if isinstance(unit, Scan):
            return OverTime(unit.length, unit.reverse, [self._own(nest, samples) for nest in unit.nests])
        return self._own(unit, samples)

    def _own(self, nest: Nest, samples: int) -> Call:
        """The nest for one chunk, one time step and one thread."""
        for ref in nest.refs:
            for axis in ref.address.axes & {BATCH, TIME, THREAD}:
                self.moves[ref.buffer][axis] = ref.address.stride(axis)

        def shortened(extents: dict[str, int]) -> dict[str, int]:
            return {axis: samples if axis == BATCH else extent for axis, extent in extents.items()}

        nest = replace(nest, axes=shortened(nest.axes), reduced=shortened(nest.reduced))
        nest = nest.renamed(dict.fromkeys([TIME, THREAD, *[BATCH] * (samples == 1)]))
        nest = coalesce(nest, self.machine)
        return Call(nest, schedule(nest, self.machine, threads=1), Workers.EACH)

    def _whole(self, nest: Nest) -> Step:
        if nest.private:
            return self._own(nest, 1)
        nest = coalesce(nest, self.machine)
        chosen = schedule(nest, self.machine, self.machine.threads)
        return Call(nest, chosen, Workers.ALL if chosen.split else Workers.ONE)


def _with_barriers(steps: list[Step]) -> list[Step]:
    """With one thread they cost nothing, and still mark where memory may change hands."""
    result: list[Step] = []
    read: dict[Buffer, set[Workers]] = defaultdict(set)
    written: dict[Buffer, set[Workers]] = defaultdict(set)
    for step in steps:
        workers = step.workers if isinstance(step, Call) else Workers.ALL
        reads = {buffer for call in calls([step]) for buffer in call.nest.reads}
        writes = {buffer for call in calls([step]) for buffer in call.nest.writes}
        others = set().union(*(written[buffer] for buffer in reads | writes), *(read[buffer] for buffer in writes))
        same_thread = {Workers.EACH} if isinstance(step, OverSamples) else {workers} - {Workers.ALL}
        if others - same_thread:
            result.append(Barrier())
            read.clear()
            written.clear()
        result.append(step)
        for buffers, seen in ((reads, read), (writes, written)):
            for buffer in buffers:
                seen[buffer].add(workers)
    return [*result, Barrier()] if result else []
