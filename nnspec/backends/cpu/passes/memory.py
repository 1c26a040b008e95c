"""Gives every buffer a place in one arena. Buffers that are never needed at the same time share it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from nnspec.backends.cpu.machine import LINE, Machine
from nnspec.backends.cpu.passes.insert_barriers import Moves
from nnspec.backends.cpu.passes.layout import Layouts
from nnspec.backends.cpu.passes.plan import Barrier, BufferSlot, OverSamples, OverTime, Plan, Statement, calls
from nnspec.loops.index import BATCH, THREAD, TIME
from nnspec.loops.nest import Buffer, Role, Section

GUARD = LINE  # bytes after each buffer that nothing writes; they also keep equal sizes from aliasing in the cache


@dataclass
class _Lifetime:
    size: int
    first: float
    last: float
    # A halo is written once, at the start, so only a buffer of the same geometry may take its place.
    geometry: Hashable = None

    def overlaps(self, other: _Lifetime) -> bool:
        return self.geometry != other.geometry or (self.first <= other.last and other.first <= self.last)


def plan_memory(sections: dict[Section, list[Statement]], layouts: Layouts, moves: Moves, machine: Machine) -> Plan:
    epochs: dict[Buffer, list[int]] = defaultdict(list)  # counted in barriers
    moments: dict[Buffer, list[int]] = defaultdict(list)  # counted in calls; a scan is one
    phases: dict[Buffer, set[Statement]] = defaultdict(set)
    parts: dict[Buffer, set[Statement]] = defaultdict(set)
    epoch = moment = 0
    for step in (step for steps in sections.values() for step in steps):
        epoch += isinstance(step, Barrier)
        for part in step.body if isinstance(step, OverSamples) else [step]:
            moment += 1
            for buffer in (buffer for call in calls([part]) for buffer in call.nest.buffers):
                epochs[buffer].append(epoch)
                moments[buffer].append(moment)
                phases[buffer].add(step)
                parts[buffer].add(part)

    prepared = {buffer for call in calls(sections[Section.PREPARE]) for buffer in call.nest.writes}
    lasting = {buffer for section in (Section.FORWARD, Section.BACKWARD) for buffer in _buffers(sections[section])}
    shared: dict[Buffer, _Lifetime] = {}
    local: dict[Buffer, _Lifetime] = {}  # to one chunk, so each thread needs only a chunk's worth
    for buffer in (buffer for buffer in epochs if not buffer.external):
        layout, (phase, *other_phases) = layouts[buffer], phases[buffer]
        geometry = None if buffer.fill is None else (buffer.fill, buffer.dtype, layout)
        size = layout.size * buffer.dtype.itemsize
        if buffer.role is Role.VARIABLE or buffer in prepared & lasting:
            shared[buffer] = _Lifetime(size, -math.inf, math.inf, geometry)
        elif buffer.batched and isinstance(phase, OverSamples) and not other_phases:
            size = size * phase.size // phase.batch
            local[buffer] = _Lifetime(size, moments[buffer][0], moments[buffer][-1], geometry and (geometry, size))
        else:
            shared[buffer] = _Lifetime(size, epochs[buffer][0], epochs[buffer][-1], geometry)

    (shared_offsets, shared_size), (local_offsets, local_size) = _allocate(shared), _allocate(local)
    local_size = machine.thread_stride(local_size) if machine.threads > 1 else local_size
    places, regions = {}, 0
    for buffer in epochs:
        place = BufferSlot(0, 0, *(moves[buffer].get(axis, 0) for axis in (BATCH, TIME, THREAD)))
        if buffer.external:
            regions += 1
            place = place._replace(region=regions, per_step=0 if buffer.role is Role.ROWS else buffer.nbytes)
        elif buffer in local:
            place = place._replace(offset=shared_size + local_offsets[buffer], per_sample=0, per_thread=local_size)
        else:
            place = place._replace(offset=shared_offsets[buffer])
        user, *other_users = parts[buffer]
        within_one_step = isinstance(user, OverTime) and not other_users and buffer in local and buffer.fill is None
        places[buffer] = place._replace(per_time=0) if within_one_step else place
    sizes = {buffer: lifetime.size for buffer, lifetime in (shared | local).items()}
    return Plan(machine.threads, sections, layouts, places, sizes, shared_size + machine.threads * local_size)


def _buffers(steps: list[Statement]) -> set[Buffer]:
    return {buffer for call in calls(steps) for buffer in call.nest.buffers}


def _allocate(lifetimes: dict[Buffer, _Lifetime]) -> tuple[dict[Buffer, int], int]:
    """Largest first, each at the lowest offset that is free for all its life. Also gives the total size."""
    offsets: dict[Buffer, int] = {}
    taken: list[tuple[int, int, _Lifetime]] = []
    for buffer, lifetime in sorted(lifetimes.items(), key=lambda item: -item[1].size):
        size, offset = -(-lifetime.size // LINE) * LINE + GUARD, 0
        for start, end in sorted((start, end) for start, end, other in taken if lifetime.overlaps(other)):
            if offset + size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
        taken.append((offset, offset + size, lifetime))
    return offsets, max((end for _, end, _ in taken), default=0)
