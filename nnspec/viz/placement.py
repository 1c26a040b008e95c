"""Puts each box in a cell of a grid: flowing downwards, with branches side by side, and cut into columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nnspec.viz.boxes import Arrow, Box, Group

_SLIDE = 16 / 9
_LANE_TO_ROW = 2.0  # about how many times wider than high a cell is
_ROWS_WITHOUT_CUT = 6


class Cell(NamedTuple):
    row: int
    lane: int


@dataclass(frozen=True)
class Frame:
    """The cells that a group covers in one column, with both ends included."""

    group: Group
    boxes: tuple[Box, ...]
    top: int
    bottom: int
    left: int
    right: int


@dataclass(frozen=True)
class Grid:
    cells: dict[Box, Cell]
    column_of: dict[Box, int]
    rising: set[Box]  # in a column that flows upwards
    frames: list[Frame]  # outer ones first
    rows: int
    lanes: int  # an empty one parts each column from the next


def place(boxes: list[Box], arrows: list[Arrow], columns: int | None = None) -> Grid:
    """Without `columns`, there are as many as fill a slide best."""
    cells = _stacked(boxes, 0)
    rows = 1 + max(cell.row for cell in cells.values())
    crossing, awkwardness = _cut_costs(cells, arrows, rows)

    def cuts_for(count: int) -> list[int]:
        inner = {_best_cut(rows * number / count, awkwardness) for number in range(1, min(count, rows))}
        return [0, *sorted(inner), rows]

    def badness(cuts: list[int]) -> float:
        """In rows: the size of the slide that it fills, and more for uneven columns and for each cut."""
        spans = [range(*ends) for ends in itertools.pairwise(cuts)]
        lanes = sum(1.2 + max(cell.lane for cell in cells.values() if cell.row in span) for span in spans)
        lengths = sorted(map(len, spans))
        size = max(lanes * _LANE_TO_ROW / _SLIDE, lengths[-1], _ROWS_WITHOUT_CUT)
        return size + 0.3 * (lengths[-1] - lengths[0]) + sum(0.8 + awkwardness[cut] for cut in cuts[1:-1])

    counts = [columns] if columns else range(1, math.isqrt(rows) + 2)
    return _in_columns(cells, min(map(cuts_for, counts), key=badness), crossing)


def _stacked(boxes: Sequence[Box], depth: int) -> dict[Box, Cell]:
    """Each box or group goes just below its sources, in the first lane from theirs that has room for it."""
    cells: dict[Box, Cell] = {}
    below: dict[Box, int] = {}  # the first row after the box, or after its group
    taken: set[Cell] = set()
    for _, grouped in itertools.groupby(boxes, lambda box: box.groups[depth] if len(box.groups) > depth else box):
        members = list(grouped)
        inner = _stacked(members, depth + 1) if len(members) > 1 else {members[0]: Cell(0, 0)}
        height, width = (1 + max(places) for places in zip(*inner.values()))
        sources = [source for box in members for source in box.sources if source in cells]
        row = max((below[source] for source in sources), default=0)
        lane = min((cells[source].lane for source in sources), default=0)
        while not taken.isdisjoint(_area(row, lane, height, width)):
            lane += 1
        taken.update(_area(row, lane, height, width))
        cells |= {box: Cell(row + cell.row, lane + cell.lane) for box, cell in inner.items()}
        below |= dict.fromkeys(members, row + height)
    return cells


def _area(row: int, lane: int, height: int, width: int) -> list[Cell]:
    return [Cell(row + down, lane + across) for down in range(height) for across in range(width)]


def _cut_costs(cells: dict[Box, Cell], arrows: list[Arrow], rows: int) -> tuple[list[int], list[float]]:
    """For a cut above each row: how many values cross it, and how much worse it is than a clean cut, in rows."""
    values: list[set[Box]] = [set() for _ in range(rows + 1)]
    for arrow in arrows:
        first, last = sorted((cells[arrow.source].row, cells[arrow.target].row))
        for row in range(first + 1, last + 1):
            values[row].add(arrow.source)
    awkwardness = [max(0, len(crossing) - 1) * 0.5 + 1.5 * (len(crossing) > 1) for crossing in values]
    for frame in _frames(cells, dict.fromkeys(cells, 0)):
        for row in range(frame.top + 1, frame.bottom + 1):
            awkwardness[row] += 4
    return list(map(len, values)), awkwardness


def _best_cut(ideal: float, awkwardness: list[float]) -> int:
    return min(range(1, len(awkwardness) - 1), key=lambda row: abs(row - ideal - 0.01) + awkwardness[row])


def _in_columns(stacked: dict[Box, Cell], cuts: list[int], crossing: list[int]) -> Grid:
    """Where a cut goes through skip connections, the next column turns back up beside them, which makes a U."""
    spans = list(itertools.pairwise(cuts))
    rows = max(stop - start for start, stop in spans)
    rises = [False]
    for cut in cuts[1:]:
        rises.append(crossing[cut] > 1 and not rises[-1])

    cells, column_of, lanes = {}, {}, -1
    for column, (start, stop) in enumerate(spans):
        here = {box: cell for box, cell in stacked.items() if start <= cell.row < stop}
        top = rows - (stop - start) if rises[column + 1] else 0
        left = lanes + 1 - min(cell.lane for cell in here.values())
        for box, (row, lane) in here.items():
            cells[box] = Cell(rows - 1 - (row - start) if rises[column] else top + row - start, left + lane)
            column_of[box] = column
        lanes = 1 + max(cells[box].lane for box in here)
    rising = {box for box in cells if rises[column_of[box]]}
    return Grid(cells, column_of, rising, _frames(cells, column_of), rows, lanes)


def _frames(cells: dict[Box, Cell], column_of: dict[Box, int]) -> list[Frame]:
    members: dict[tuple[Group, int], list[Box]] = {}
    for box in cells:
        for group in box.groups:
            members.setdefault((group, column_of[box]), []).append(box)
    frames = []
    for (group, _), boxes in members.items():
        rows, lanes = zip(*(cells[box] for box in boxes))
        frames.append(Frame(group, tuple(boxes), min(rows), max(rows), min(lanes), max(lanes)))
    return frames
