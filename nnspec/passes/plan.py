"""What the passes hand to a back end: kernels in order, with their barriers and their places in memory."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnspec.loops.nest import Buffer, Nest, Section
from nnspec.loops.schedule import Schedule
from nnspec.passes.layout import Layouts


class Workers(enum.Enum):
    ALL = enum.auto()  # each thread does a part
    ONE = enum.auto()
    EACH = enum.auto()  # each thread does all of it, on memory of its own


@dataclass(eq=False)
class Call:
    nest: Nest
    schedule: Schedule
    workers: Workers


@dataclass(eq=False)
class OverTime:
    length: int
    reverse: bool
    body: list[Step]


@dataclass(eq=False)
class OverSamples:
    batch: int
    size: int
    body: list[Step]


class Barrier:
    pass


Step = Call | OverTime | OverSamples | Barrier


class Place(NamedTuple):
    """A buffer's start, in floats from the start of its region, and how that moves."""

    region: int = 0
    offset: int = 0
    per_sample: int = 0
    per_time: int = 0
    per_thread: int = 0
    per_step: int = 0


@dataclass
class Plan:
    threads: int
    sections: dict[Section, list[Step]]
    layouts: Layouts
    places: dict[Buffer, Place]
    sizes: dict[Buffer, int]  # in floats, as allocated
    arena: int  # floats in region 0; each of the caller's arrays is a region of its own


def calls(steps: Sequence[Step]) -> Iterator[Call]:
    for step in steps:
        if isinstance(step, Call):
            yield step
        elif not isinstance(step, Barrier):
            yield from calls(step.body)


def executions(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Call, int]]:
    """Each call, and how often one step of training makes it."""
    for step in steps:
        match step:
            case Call():
                yield step, times
            case OverSamples(batch, size, body):
                yield from executions(body, times * batch // size)
            case OverTime(length, _, body):
                yield from executions(body, times * length)
