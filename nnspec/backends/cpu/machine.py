"""What a CPU offers, and how one nest is mapped onto it."""

from __future__ import annotations

from dataclasses import dataclass, field

FLOAT_BYTES = 4
LINE = 16  # floats in a cache line
QUAD = 4  # floats that a vector's shuffles move among cheaply
PREFETCH_REACH = 32 * 1024  # floats


def thread_stride(size: int) -> int:
    """How far apart threads' own memories lie. A core's prefetcher runs on past the end of one, by a few of its loop's
    strides, and must not take lines away from the core that is writing the next."""
    used = size + min(size, PREFETCH_REACH)
    return used + -used % LINE + LINE


@dataclass(frozen=True)
class Machine:
    lanes: int
    registers: int
    threads: int
    # In floats. These are at the small end of today's cores; bigger caches lose little by it.
    level1: int = 32 * 1024 // FLOAT_BYTES
    level2: int = 512 * 1024 // FLOAT_BYTES

    @property
    def panel(self) -> int:
        """The width of the register tile that suits a large product."""
        return self.lanes * self.registers // 8

    def lanes_for(self, length: int) -> int:
        """A short axis gets a narrower vector."""
        return min(self.lanes, max(4, 1 << (length - 1).bit_length()))

    def whole_vectors(self, length: int) -> int:
        return length + -length % self.lanes_for(length)


@dataclass(frozen=True)
class Schedule:
    vector: str | None = None  # the axis whose neighbouring points share a register
    lanes: int = 1
    tile: dict[str, int] = field(default_factory=dict)  # points of each axis that are unrolled together
    loops: tuple[tuple[str, int], ...] = ()  # around the tile, outermost first: (axis, step). An axis may recur.
    split: str | None = None  # the axis that threads divide; with none, one thread does it all
    prefetch: bool = False  # whether a tile asks for the cells that it ends on before it starts to reduce
