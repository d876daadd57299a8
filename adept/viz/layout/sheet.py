"""The finished layout: rows under one another, with the lines in and between them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from adept.viz.layout.columns import GUTTER, TRACK, Block, Bundle, Columns
from adept.viz.layout.rows import Row

Point = tuple[float, float]

DIRECTIONS = ("LR", "TB", "RL", "BT")
SIDE, TOP = 16.0, 8.0  # margins; lines that change rows turn in those at the sides
_ARROW = 9.0  # a line is straight for this long where it meets a box
_FAN = 12.0  # between the lines that meet one side of a box
_CORNER = 8.0


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    def overlaps(self, other: Box) -> bool:
        return (
            self.x < other.x + other.width
            and other.x < self.x + self.width
            and self.y < other.y + other.height
            and other.y < self.y + self.height
        )


class Finished(NamedTuple):
    boxes: list[Box]
    frames: list[tuple[int, Box]]  # by number, outer ones first; one for each of a frame's rows
    paths: list[list[Point]]  # for each link, Bézier control points from its source to its target


def turned(block: Block, direction: str) -> Block:
    """Everything is laid out from left to right, and a `Sheet` turns it back."""
    if direction in ("LR", "RL"):
        return block
    return block._replace(width=block.height, height=block.width, anchor=block.width / 2)


class Sheet:
    def __init__(self, plan: Columns, width: float, gap: float, direction: str = "LR") -> None:
        """Rows are at most `width` long, with at least `gap` between their columns."""
        self._plan, self._direction = plan, direction
        spans = plan.wrap(width - 2 * SIDE, gap)
        self._row_of = row_of = [number for number, span in enumerate(spans) for _ in span]
        at = plan.column_of
        within: list[list[int]] = [[] for _ in spans]
        self._link_rows = [(row_of[at[source]], row_of[at[end]]) for source, end, _ in plan.links]
        self._between: list[int] = []  # the links that change rows
        under: list[set[Bundle]] = [set() for _ in spans]  # the lines that run under each row
        for number, (first, last) in enumerate(self._link_rows):
            if first == last:
                within[first].append(number)
            else:
                self._between.append(number)
                under[first].add(plan.bundles[number])
                under[last - 1].add(plan.bundles[number])
        self._rows = [Row(plan, *each, width - 2 * SIDE, gap) for each in zip(spans, within)]
        self._tops = [TOP]
        for row, lines in zip(self._rows, under):
            self._tops.append(self._tops[-1] + row.height + GUTTER + TRACK * len(lines))
        self._length = math.ceil(max(row.width for row in self._rows) + 2 * SIDE)
        size = self._length, math.ceil(self._tops[-1] - GUTTER + TOP)
        self.width, self.height = size if direction in ("LR", "RL") else size[::-1]

    def finish(self) -> Finished:
        """Most sheets are only measured, so this waits until one is chosen."""
        self._unturned = list(map(self._box, range(len(self._plan.blocks))))
        # Of the links that change rows, one that starts higher up goes round the others.
        self._between.sort(key=lambda at: self._level(self._plan.links[at].source))
        ends, tracks, gutters, paths = self._ends(), self._tracks(), self._gutters(), []
        for number, (first, last) in enumerate(self._link_rows):
            start, end = ends[number, True], ends[number, False]
            if first == last:
                points = self._along(number, start, end)
            else:
                points = _rounded(self._across(number, start, end, tracks, gutters))
            paths.append(points if self._direction == "LR" else list(map(self._turn, points)))
        frames = [(number, self._turn_box(box)) for number, box in self._frames()]
        return Finished(list(map(self._turn_box, self._unturned)), frames, paths)

    def _gutters(self) -> list[dict[Bundle, int]]:
        """The lines that run under each row, with their tracks."""
        gutters: list[dict[Bundle, int]] = [{} for _ in self._rows]
        for number in self._between:
            first, last = self._link_rows[number]
            for gutter in (gutters[first], gutters[last - 1]):
                gutter.setdefault(self._plan.bundles[number], len(gutter))
        return gutters

    def _level(self, block: int) -> float:
        at = self._plan.column_of[block]
        return self._rows[self._row_of[at]].levels[at, block]

    def _sides(self, at: int) -> tuple[float, float]:
        left = SIDE + self._rows[self._row_of[at]].lefts[at]
        return left, left + self._plan.columns[at].width

    def _box(self, number: int) -> Box:
        block, at = self._plan.blocks[number], self._plan.column_of[number]
        y = self._tops[self._row_of[at]] + self._level(number) - block.anchor
        return Box((sum(self._sides(at)) - block.width) / 2, y, block.width, block.height)

    def _frames(self) -> Iterator[tuple[int, Box]]:
        columns = self._plan.columns
        for row, top in zip(self._rows, self._tops):
            for depth in range(row.depth):
                around = [columns[at].frames[depth : depth + 1] for at in row.span]
                for frame, run in itertools.groupby(zip(around, row.span), lambda each: each[0]):
                    inside = [at for _, at in run]
                    first, last = inside[0], inside[-1]
                    left = self._sides(first)[0] - self._plan.frame_end * (
                        len(columns[first].frames) - depth
                    )
                    right = self._sides(last)[1] + self._plan.frame_end * (
                        len(columns[last].frames) - depth
                    )
                    height = row.height - self._plan.frame_height * depth
                    if frame:
                        yield (
                            frame[0],
                            Box(left, top + self._plan.frame_top * depth, right - left, height),
                        )

    def _ends(self) -> dict[tuple[int, bool], Point]:
        """Where each link leaves its source (True) and meets its target, fanned out in order."""
        plan, between = self._plan, set(self._between)
        heading: dict[tuple[int, bool], list[tuple[float, int]]] = {}
        for number, link in enumerate(plan.links):
            if number in between:
                onward, back = math.inf, -math.inf
            else:
                row = self._rows[self._row_of[plan.column_of[link.source]]]
                stops = row.stops(link, plan.bundles[number])
                onward, back = row.levels[stops[1]], row.levels[stops[-2]]
            heading.setdefault((link.source, True), []).append((onward, number))
            heading.setdefault((link.target, False), []).append((back, number))
        ends = {}
        for (block, leaves), lines in heading.items():
            box, anchor = self._unturned[block], plan.blocks[block].anchor
            if len(lines) == 1:
                ends[lines[0][1], leaves] = box.x + box.width * leaves, box.y + anchor
                continue
            level = self._level(block)
            order = sorted({height for height, _ in lines})
            # A line that can go straight on does.
            middle = order.index(level) if level in order else (len(order) - 1) / 2
            reach = max(middle, len(order) - 1 - middle, 1)
            step = min(_FAN, max(anchor - _FAN, 0) / reach)
            for height, number in lines:
                y = box.y + anchor + step * (order.index(height) - middle)
                ends[number, leaves] = box.x + box.width * leaves, y
        return ends

    def _along(self, number: int, start: Point, end: Point) -> list[Point]:
        """Straight through each column, and curved between them."""
        plan, link = self._plan, self._plan.links[number]
        row = self._row_of[plan.column_of[link.source]]
        stops = self._rows[row].stops(link, plan.bundles[number])
        ys = [start[1], *(self._tops[row] + self._rows[row].levels[each] for each in stops[1:-1])]
        points = [start]
        for (at, _), y, next_y in zip(stops, ys, [*ys[1:], end[1]]):
            if y != next_y:
                left, right = self._sides(at)[1], self._sides(at + 1)[0]
                right = min(right, end[0] - _ARROW / 2)
                middle = (left + right) / 2
                _line_to(points, (left, y))
                points += [(middle, y), (middle, next_y), (right, next_y)]
        _line_to(points, end)
        return points

    def _tracks(self) -> dict[tuple[int, bool], list[Bundle]]:
        """The lines that go down just after a column (True), and just before one."""
        tracks: dict[tuple[int, bool], list[Bundle]] = {}
        for number in self._between:
            for key in zip(self._plan.span(self._plan.links[number]), (True, False)):
                if self._plan.bundles[number] not in tracks.setdefault(key, []):
                    tracks[key].append(self._plan.bundles[number])
        return tracks

    def _across(
        self,
        number: int,
        start: Point,
        end: Point,
        tracks: dict[tuple[int, bool], list[Bundle]],
        gutters: list[dict[Bundle, int]],
    ) -> list[Point]:
        """The corners of a line that goes down beside its source, and on between the rows."""
        bundle = self._plan.bundles[number]
        source, target = self._plan.span(self._plan.links[number])
        first, last = self._row_of[source], self._row_of[target]

        def gutter(row: int) -> float:
            place = gutters[row][bundle]
            return self._tops[row + 1] - GUTTER / 2 - TRACK * (place + 0.5)

        down, arriving = tracks[source, True][::-1], tracks[target, False]
        out = self._sides(source)[1] + 4 + 8 * (down.index(bundle) + 1) / (len(down) + 1)
        reach = min(4 * len(arriving), SIDE - _ARROW - 1)
        side = SIDE if target == self._rows[last].span.start else self._sides(target)[0]
        into = side - _ARROW - reach * (arriving.index(bundle) + 1) / len(arriving)
        corners = [start, (out, start[1]), (out, gutter(first))]
        if last > first + 1:  # past whole rows, in the margin on the right
            corners += [(self._length - 2, gutter(first)), (self._length - 2, gutter(last - 1))]
        return [*corners, (into, gutter(last - 1)), (into, end[1]), end]

    def _turn(self, point: Point) -> Point:
        along, across = point
        along = self._length - along if self._direction in ("RL", "BT") else along
        return (along, across) if self._direction in ("LR", "RL") else (across, along)

    def _turn_box(self, box: Box) -> Box:
        if self._direction == "LR":
            return box
        corners = (box.x, box.y), (box.x + box.width, box.y + box.height)
        (left, right), (top, bottom) = map(sorted, zip(*map(self._turn, corners)))
        return Box(left, top, right - left, bottom - top)


def _line_to(points: list[Point], end: Point) -> None:
    start = points[-1]
    if start != end:
        (x, y), dx, dy = start, end[0] - start[0], end[1] - start[1]
        points += (x + dx * (1 / 3), y + dy * (1 / 3)), (x + dx * (2 / 3), y + dy * (2 / 3)), end


def _towards(start: Point, end: Point, share: float) -> Point:
    return start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _rounded(corners: Sequence[Point]) -> list[Point]:
    points = [corners[0]]
    for before, corner, after in zip(corners, corners[1:], corners[2:]):
        lengths = math.dist(before, corner), math.dist(corner, after)
        if radius := min(_CORNER, min(lengths) / 2):
            _line_to(points, _towards(corner, before, radius / lengths[0]))
            points += [corner, corner, _towards(corner, after, radius / lengths[1])]
    _line_to(points, corners[-1])
    return points
