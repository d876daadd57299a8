"""Boxes in columns, with a lane for each line that passes one, and where to cut them into rows."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from adept.viz.layout.ranks import Link, Order, rank

SPACING, LANE = 10.0, 9.0  # between the boxes of a column; and for a line that passes it
GUTTER, TRACK = 18.0, 6.0  # between rows; and more for each line that runs there
_FRAME, _FRAME_HEADING = 7.0, 20.0  # between a frame and what is in it
_ANY_ORDER = Order()


class Block(NamedTuple):
    """A box to place. Lines run along its width, and meet it `anchor` below its top."""

    width: float
    height: float
    anchor: float
    is_minor: bool = False  # others do not line up with it
    frames: tuple[int, ...] = ()  # those around it, outermost first
    section: int = 0  # boxes with the same frames and nothing between them share one


class Bundle(NamedTuple):
    """Lines from one box, or to one box, which run together."""

    block: int
    is_source: bool


class Column(NamedTuple):
    width: float
    frames: tuple[int, ...]
    levels: dict[int | Bundle, float]  # its boxes and lanes; the least is on top


class Columns:
    def __init__(
        self,
        blocks: Sequence[Block],
        links: Sequence[Link],
        tallest: float,
        is_upright: bool = False,
        order: Order = _ANY_ORDER,
    ) -> None:
        """A rank that is higher than `tallest` becomes several columns."""
        self.blocks, self.links = blocks, links
        # A frame's name is at its top, which is at one end if the rows will be stood upright.
        self.frame_end = _FRAME_HEADING if is_upright else _FRAME
        self.frame_top = _FRAME if is_upright else _FRAME_HEADING
        self.frame_height = self.frame_top + _FRAME
        sections = tuple(block.section for block in blocks)
        ranks, levels, passing = rank(sections, tuple(links), order)
        self.columns: list[Column] = []
        self.column_of = [0] * len(blocks)
        rank_of_column = []
        ordered = sorted(range(len(blocks)), key=lambda at: (ranks[at], levels[at]))
        for number, same in itertools.groupby(ordered, ranks.__getitem__):
            members = list(same)
            count = min(math.ceil(self._stacked(members) / tallest), len(members))
            for part in (members[start::count] for start in range(count)):
                for at in part:
                    self.column_of[at] = len(self.columns)
                width, frames = max(blocks[at].width for at in part), blocks[part[0]].frames
                self.columns.append(Column(width, frames, {at: levels[at] for at in part}))
                rank_of_column.append(number)

        outgoing = collections.Counter(link.source for link in links)
        incoming = collections.Counter(link.target for link in links)
        self.bundles = [
            Bundle(target, False)
            if incoming[target] > max(outgoing[source], 3)
            else Bundle(source, True)
            for source, target, _ in links
        ]
        # Before each column, the lines that a cut there would have to carry to the next row.
        self._crossing: list[set[Bundle]] = [set() for _ in self.columns]
        for link, bundle, heights in zip(links, self.bundles, passing):
            first, last = self.span(link)
            self._crossing[last].add(bundle)
            for at in range(first + 1, last):
                level = heights[rank_of_column[at] - rank_of_column[first]]
                self.columns[at].levels.setdefault(bundle, level)
                self._crossing[at].add(bundle)
        self._heights = [self._stacked(list(column.levels)) for column in self.columns]
        # What the frames that end or begin there need, between each column and the one before.
        around = itertools.pairwise([(), *(column.frames for column in self.columns)])
        self.paddings = [self.frame_end * len({*before} ^ {*after}) for before, after in around]

    def span(self, link: Link) -> tuple[int, int]:
        return self.column_of[link.source], self.column_of[link.target]

    def wrap(self, room: float, gap: float) -> list[range]:
        """Rows of at most `room`: low in all, cut where few lines cross, and about equally long."""
        count = len(self.columns)
        best: list[tuple[float, int]] = [(0, 0), *[(math.inf, 0)] * count]
        for start in range(count):
            cut = (GUTTER + 2 * TRACK * len(self._crossing[start])) * bool(start)
            width, height, depth = self.frame_end * len(self.columns[start].frames), 0.0, -1
            for at in range(start, count):
                column = self.columns[at]
                width += column.width + (gap + self.paddings[at]) * (at > start)
                slack = room - width - self.frame_end * len(column.frames)
                if slack < 0 and at > start:
                    break
                if self._heights[at] > height or len(column.frames) > depth:
                    height, depth = max(height, self._heights[at]), max(depth, len(column.frames))
                    least = best[start][0] + cut + height + self.frame_height * depth
                if (cost := least + 20 * (slack / room) ** 2) < best[at + 1][0]:
                    best[at + 1] = cost, start
        stops = [count]
        while stops[-1]:
            stops.append(best[stops[-1]][1])
        return [range(start, stop) for start, stop in itertools.pairwise(reversed(stops))]

    def _stacked(self, members: Sequence[int | Bundle]) -> float:
        sizes = [
            self.blocks[each].height + SPACING if isinstance(each, int) else LANE
            for each in members
        ]
        return sum(sizes) - SPACING
