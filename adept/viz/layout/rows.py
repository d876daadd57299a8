"""One row: as low as its highest column allows, with its lines as straight as they can be."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

from adept.viz.layout.columns import LANE, SPACING, Bundle, Columns
from adept.viz.layout.ranks import Link

WIDEST_GAP = 68.0  # room for a gradient's label

Stop: TypeAlias = tuple[int, int | Bundle]  # a column, and a box or lane in it


class Row:
    """Its positions are measured from its own top left corner."""

    def __init__(
        self, plan: Columns, span: range, links: Sequence[int], room: float, gap: float
    ) -> None:
        """`links` are the numbers of those that begin and end in it."""
        self.plan, self.span = plan, span
        self._before: dict[Stop, set[Stop]] = {}
        self._after: dict[Stop, set[Stop]] = {}
        for number in links:
            stops = self.stops(plan.links[number], plan.bundles[number])
            for first, second in itertools.pairwise(stops):
                self._after.setdefault(first, set()).add(second)
                self._before.setdefault(second, set()).add(first)
        self._stacks = {at: self._stack(at) for at in span}
        self._inner = max(height for _, height in self._stacks.values())
        self.depth = max(len(plan.columns[at].frames) for at in span)
        self.height = self._inner + self.plan.frame_height * self.depth
        self.lefts: dict[int, float] = {}
        self.gap, self.width = self._spread(room, gap)

    def stops(self, link: Link, bundle: Bundle) -> list[Stop]:
        first, last = self.plan.span(link)
        lanes = zip(range(first + 1, last), itertools.repeat(bundle))
        return [(first, link.source), *lanes, (last, link.target)]

    def _stack(self, at: int) -> tuple[dict[Stop, float], float]:
        """The levels in a column that is packed to the top, and its height then."""
        order, bottom, was_box = self.plan.columns[at].levels, 0.0, False
        levels: dict[Stop, float] = {}
        for each in sorted(order, key=order.__getitem__):
            if isinstance(each, int):
                block, top = self.plan.blocks[each], bottom + SPACING * was_box
                levels[at, each], bottom, was_box = top + block.anchor, top + block.height, True
            elif (at, each) in self._before:
                level = bottom + LANE * was_box
                levels[at, each], bottom, was_box = level, level + LANE, False
        return levels, bottom

    @functools.cached_property
    def levels(self) -> dict[Stop, float]:
        """Where lines meet each box, or pass in each lane.

        The highest column cannot move, so the others follow it, outward in both directions.
        """
        start, stop, levels = self.span.start, self.span.stop, dict[Stop, float]()
        highest = max(self.span, key=lambda at: self._stacks[at][1])
        for at in range(highest, stop):
            self._settle(at, self._before, levels)
        for at in reversed(range(start, highest)):
            self._settle(at, self._after, levels)
        for at in reversed(range(highest + 1, stop)):  # what only leads onward
            if self._before.keys().isdisjoint(self._stacks[at][0]):
                self._settle(at, self._after, levels)
        return levels

    def _settle(
        self, at: int, neighbours: dict[Stop, set[Stop]], levels: dict[Stop, float]
    ) -> None:
        """Shift each box as near to its neighbours as the order allows: isotonic regression."""
        packed, height = self._stacks[at]
        slack, top = self._inner - height, self.plan.frame_top * self.depth
        if not slack:
            levels.update({stop: round(top + level, 1) for stop, level in packed.items()})
            return
        runs: list[tuple[float, float, int]] = []  # of boxes that touch: shift, weight and count
        for stop, level in packed.items():
            near = [each for each in neighbours.get(stop, ()) if each in levels]
            near = [each for each in near if self._is_major(each)] or near
            wanted = math.fsum(map(levels.__getitem__, near)) / len(near) if near else None
            shift = 0 if wanted is None else wanted - top - level
            weight, count = 1e-9 if wanted is None else 1 if self._is_major(stop) else 1e-4, 1
            while runs and runs[-1][0] >= shift:
                above, pull, more = runs.pop()
                shift = (above * pull + shift * weight) / (pull + weight)
                weight, count = weight + pull, count + more
            runs.append((shift, weight, count))
        shifts = (min(max(shift, 0), slack) for shift, _, count in runs for _ in range(count))
        for (stop, level), shift in zip(packed.items(), shifts):
            levels[stop] = round(top + level + shift, 1)

    def _is_major(self, stop: Stop) -> bool:
        return isinstance(stop[1], int) and not self.plan.blocks[stop[1]].is_minor

    def _spread(self, room: float, gap: float) -> tuple[float, float]:
        """Give the gaps what room is left. Returns their width, and the row's."""
        plan, span = self.plan, self.span
        lead = plan.frame_end * len(plan.columns[span[0]].frames)
        trail = plan.frame_end * len(plan.columns[span[-1]].frames)
        used = lead + trail + sum([plan.columns[at].width for at in span])
        used += sum(plan.paddings[span.start + 1 : span.stop])
        gap = max(gap, min(int((room - used) / max(len(span) - 1, 1)), WIDEST_GAP))
        x = lead
        for at in span:
            x += (gap + plan.paddings[at]) * (at > span.start)
            self.lefts[at] = x
            x += plan.columns[at].width
        return gap, x + trail
