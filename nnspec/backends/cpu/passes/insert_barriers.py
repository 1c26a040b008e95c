"""Turns phases into calls, and puts a barrier wherever a thread could meet another's writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.batch_tiling import BatchLoop
from nnspec.backends.cpu.passes.coalescing import coalesce
from nnspec.backends.cpu.passes.pairing import every_other
from nnspec.backends.cpu.passes.plan import Barrier, KernelCall, OverSamples, OverTime, Statement, Workers, calls
from nnspec.backends.cpu.passes.scheduling import schedule
from nnspec.loops.index import BATCH, THREAD, TIME
from nnspec.loops.nest import Buffer, Nest, Scan, Unit

Moves = dict[Buffer, dict[str, int]]  # how many bytes a pointer moves along the axes that the caller loops over


class Sequencer:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.moves: Moves = defaultdict(dict)

    def statements(self, phases: Sequence[Unit | BatchLoop]) -> list[Statement]:
        return insert_barriers([self._whole(phase) for phase in phases])

    def _whole(self, phase: Unit | BatchLoop) -> Statement:
        match phase:
            case BatchLoop(batch, size, units=units):
                return OverSamples(batch, size, [self._in_chunk(unit, size) for unit in units])
            case Scan(nests, length, reverse):
                steps = self.statements([self._held(nest, [TIME]) for nest in nests])
                alone = all(call.workers is Workers.ONE for call in calls(steps))
                return OverTime(length, reverse, list(calls(steps)) if alone else steps)
        if phase.private:
            return self._in_chunk(phase, 1)
        nest = coalesce(every_other(phase, BATCH) if phase.by_pairs else phase, self.machine)
        chosen = schedule(nest, self.machine, self.machine.threads)
        return KernelCall(nest, chosen, Workers.ALL if chosen.split else Workers.ONE)

    def _in_chunk(self, unit: Unit, samples: int) -> Statement:
        """The unit for one thread and one chunk."""
        if isinstance(unit, Scan):
            return OverTime(unit.length, unit.reverse, [self._in_chunk(nest, samples) for nest in unit.nests])

        def shortened(extents: dict[str, int]) -> dict[str, int]:
            return {axis: samples if axis == BATCH else extent for axis, extent in extents.items()}

        self._note_moves(unit, [BATCH])
        nest = replace(unit, axes=shortened(unit.axes), reduced=shortened(unit.reduced))
        if nest.by_pairs:
            nest, samples = every_other(nest, BATCH), samples // 2
        nest = nest.renamed({BATCH: None}) if samples == 1 else nest
        nest = coalesce(self._held(nest, [TIME, THREAD]), self.machine)
        return KernelCall(nest, schedule(nest, self.machine, threads=1), Workers.EACH)

    def _held(self, nest: Nest, axes: list[str]) -> Nest:
        """The nest at one point of these axes. Its caller moves it along them by moving its pointers."""
        self._note_moves(nest, axes)
        return nest.renamed(dict.fromkeys(axes))

    def _note_moves(self, nest: Nest, axes: list[str]) -> None:
        for ref in nest.refs:
            for axis in ref.address.axes.intersection(axes):
                self.moves[ref.buffer][axis] = (
                    ref.address.shift({axis: 2}) * ref.itemsize // 2
                )  # samples may lie in pairs


def insert_barriers(steps: list[Statement]) -> list[Statement]:
    """With one thread they cost nothing, and still mark where memory may change hands."""
    result: list[Statement] = []
    read: dict[Buffer, set[Workers]] = defaultdict(set)
    written: dict[Buffer, set[Workers]] = defaultdict(set)
    for step in steps:
        workers = step.workers if isinstance(step, KernelCall) else Workers.ALL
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
