"""Finds each arrow's path around the boxes, and gives arrows that share a stretch a track each.

Paths follow a lattice whose odd lines go through the cells' centres, and whose even lines run between the cells.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass

from nnspec.viz.boxes import Arrow, Box, Group
from nnspec.viz.placement import Grid

Point = tuple[int, int]  # down, then across
Line = tuple[int, int]  # the axis that it runs along, and its position on the other
UP, DOWN, LEFT, RIGHT = (-1, 0), (1, 0), (0, -1), (0, 1)

# What a path costs, beside 1 for each move.
_BEND, _SHARED, _FOREIGN_GROUP, _ON_THE_LEFT, _SIDE_PORT, _BACK_PORT = 3, 0.6, 2, 0.3, 20, 40


@dataclass(frozen=True)
class Routes:
    corners: dict[Arrow, list[Point]]  # from the source's centre to the target's
    tracks: dict[Line, dict[Box, int]]  # by source, since arrows from one box may share a track

    def count(self, line: Line) -> int:
        return 1 + max(self.tracks.get(line, {}).values(), default=-1)


def line_of(start: Point, end: Point) -> Line:
    return (0, start[1]) if start[1] == end[1] else (1, start[0])


def route(grid: Grid, arrows: list[Arrow]) -> Routes:
    """The main flow goes first, and short arrows before long ones, so that they get the direct paths."""
    router = _Router(grid)
    lengths = {arrow: _distance(router.centres[arrow.source], router.centres[arrow.target]) for arrow in arrows}
    in_turn = sorted(arrows, key=lambda arrow: (not arrow.main, lengths[arrow]))
    corners = {arrow: _corners(router.path(arrow)) for arrow in in_turn}
    return Routes({arrow: corners[arrow] for arrow in arrows}, _tracks(corners))


class _Router:
    def __init__(self, grid: Grid) -> None:
        self.centres = {box: (2 * cell.row + 1, 2 * cell.lane + 1) for box, cell in grid.cells.items()}
        self._grid = grid
        self._blocked = set(self.centres.values())
        self._users: dict[frozenset[Point], set[Box]] = defaultdict(set)
        self._trunks: dict[tuple[Box, int], list[Point]] = {}  # a value goes to another column once, and forks there
        self._groups: dict[Point, Group] = {}  # the innermost. A frame takes in the gap to the right of its cells
        for frame in grid.frames:
            downs, acrosses = range(2 * frame.top, 2 * frame.bottom + 1), range(2 * frame.left, 2 * frame.right + 2)
            self._groups |= {(down + 1, across + 1): frame.group for down in downs for across in acrosses}

    def path(self, arrow: Arrow) -> list[Point]:
        """The cheapest, by A*."""
        start, goal = self.centres[arrow.source], self.centres[arrow.target]
        column = self._grid.column_of[arrow.target]
        joins = column != self._grid.column_of[arrow.source] and not self._bridges(arrow) and not arrow.recurrent
        trunk = self._trunks.get((arrow.source, column), [start]) if joins else [start]
        waiting: list[tuple[float, float, Point, list[Point]]] = [(0, 0, (0, 0), trunk)]
        seen = set()
        while waiting[0][3][-1] != goal:
            _, cost, heading, points = heapq.heappop(waiting)
            if (points[-1], heading) in seen:
                continue
            seen.add((points[-1], heading))
            for move in (DOWN, UP, RIGHT, LEFT):
                point = (points[-1][0] + move[0], points[-1][1] + move[1])
                if point not in points[-2:] and (point == goal or self._is_free(point)):
                    total = cost + self._cost(arrow, points[-1], point, move, len(points) > 1 and move != heading)
                    heapq.heappush(waiting, (total + _distance(point, goal), total, move, [*points, point]))
        points = waiting[0][3]
        self._trunks.setdefault((arrow.source, column), points[:-1])
        for stretch in itertools.pairwise(points):
            self._users[frozenset(stretch)].add(arrow.source)
        return points

    def _is_free(self, point: Point) -> bool:
        inside = 0 <= point[0] <= 2 * self._grid.rows and 0 <= point[1] <= 2 * self._grid.lanes
        return inside and point not in self._blocked

    def _cost(self, arrow: Arrow, before: Point, point: Point, move: Point, bends: bool) -> float:
        start, goal = self.centres[arrow.source], self.centres[arrow.target]
        users = self._users[frozenset((before, point))]
        cost = 1.0
        if arrow.source not in users or arrow.recurrent:  # else it follows a path that is there already
            cost += _BEND * bends + _SHARED * len(users) + _ON_THE_LEFT * (point[1] < min(start[1], goal[1]))
            cost += _FOREIGN_GROUP * (point in self._groups and self._groups[point] not in arrow.target.groups)
        if before == start:
            cost += self._port_cost(arrow.source, move, RIGHT if self._bridges(arrow) else None)
        if point == goal:
            side = RIGHT if self._bridges(arrow) else LEFT if len(arrow.target.sources) > 1 else None
            cost += self._port_cost(arrow.target, move, side)
        return cost

    def _bridges(self, arrow: Arrow) -> bool:
        """Whether it is a skip connection across a U."""
        return not arrow.main and arrow.target in self._grid.rising and arrow.source not in self._grid.rising

    def _port_cost(self, box: Box, move: Point, sideways: Point | None) -> int:
        """Arrows leave and enter a box in the direction of its column, or else by the move `sideways`."""
        if move in (LEFT, RIGHT):
            return 0 if move == sideways else _SIDE_PORT
        return 0 if (move == UP) == (box in self._grid.rising) else _BACK_PORT


def _distance(first: Point, second: Point) -> int:
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def _corners(points: list[Point]) -> list[Point]:
    bends = [b for a, b, c in zip(points, points[1:], points[2:]) if line_of(a, b) != line_of(b, c)]
    return [points[0], *bends, points[-1]]


def _tracks(corners: dict[Arrow, list[Point]]) -> dict[Line, dict[Box, int]]:
    """On each line, every source gets the lowest track that is free along its stretches."""
    stretches: dict[Line, dict[Box, set[int]]] = defaultdict(dict)
    for arrow, points in corners.items():
        for start, end in itertools.pairwise(points):
            line = line_of(start, end)
            low, high = sorted((start[line[0]], end[line[0]]))
            centres = {point[line[0]] for point in (start, end) if point in (points[0], points[-1])}
            stretches[line].setdefault(arrow.source, set()).update(set(range(low, high + 1)) - centres)

    tracks: dict[Line, dict[Box, int]] = defaultdict(dict)
    for line, by_source in stretches.items():
        taken: dict[int, set[int]] = defaultdict(set)
        for source, covered in by_source.items():
            track = tracks[line][source] = next(n for n in itertools.count() if taken[n].isdisjoint(covered))
            taken[track] |= covered
    return dict(tracks)
