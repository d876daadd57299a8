"""One group, laid out and drawn for one direction of travel."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from adept.records.tables import Value
from adept.viz.draw import labels
from adept.viz.draw.chips import html_chip
from adept.viz.draw.graph import Drawing
from adept.viz.draw.picture import Arrangement, Picture
from adept.viz.draw.placement import Placement, Room
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.numbers import Numbers
from adept.viz.scene import folding
from adept.viz.scene.groups import Group
from adept.viz.scene.outline import Outline
from adept.viz.scene.quiz import QuizTimeline
from adept.viz.scene.scene import Card
from adept.viz.scene.timeline import timeline_for

# What a notebook on a laptop has for the drawing: beside the outline, and without one.
ROOM, WHOLE_WIDTH = Room(772, 372), 986
_WIDTHS = (420, 600, ROOM.width, WHOLE_WIDTH)  # the page picks one, so it needs no kernel to wrap
_MOST_CARDS_TO_REWRAP = 80


def laptop_width(outline: Outline) -> float:
    is_outlined = any(isinstance(child, Group) for child in outline.root.children)
    return ROOM.width if is_outlined else WHOLE_WIDTH


class Canvas:
    def __init__(
        self,
        placement: Placement,
        trail: Sequence[Group],
        alerts: Mapping[Value, str],
        backward: bool,
    ) -> None:
        """`trail` has the groups that were entered to get here, from the root to this one."""
        self.placement, self.trail, self._alerts = placement, trail, alerts
        self.scene = scene = placement.scene
        self.model, self.group = scene.model, scene.group
        is_quiz = backward and self.model.options.quiz
        self.timeline = QuizTimeline(scene) if is_quiz else timeline_for(scene, backward)

    @functools.cached_property
    def _drawing(self) -> Drawing:
        return Drawing(self.timeline, self.placement, self._alerts)

    @property
    def picture(self) -> Picture:
        return self._drawing.picture

    @property
    def natural_width(self) -> float:
        """That of a page; more for so many cards that a page's would make a strip of them."""
        width, height = self.placement.size(WHOLE_WIDTH)
        is_strip = height > 2 * WHOLE_WIDTH
        return round(math.sqrt(1.5 * width * height)) if is_strip else WHOLE_WIDTH

    def layout(self, width: float | None = None) -> Arrangement:
        return self._drawing.arranged(width or self.natural_width)

    @property
    def crumbs(self) -> list[tuple[Group, str]]:
        """The trail with its names, such as GPT, blocks.3 and attn."""
        outline, model = self.scene.outline, self.model
        whole = folding.whole_model(outline)
        roots = ", ".join(model.name(root, 30) for root in model.record.roots[:2])
        inner = [(each, labels.within(each.label, outline.ancestors(each))) for each in self.trail]
        return [(outline.root, whole.name if whole else roots), *inner[1:]]

    @property
    def detail(self) -> str:
        """A module's class, unless its name says that."""
        return self.group.detail if self.group.detail not in self.group.label else ""

    def patches(self, numbers: Numbers, layout: int, step: float, colour: str) -> dict[int, str]:
        """For the page to show other `numbers` in one of the layouts that it has."""
        return self._drawing.patches(numbers, self._layouts()[layout], step, colour)

    def _layouts(self) -> list[Arrangement]:
        """Narrowest first. One that only spreads the same rows out is left out, but a laptop's."""
        if len(self.placement.shapes) > _MOST_CARDS_TO_REWRAP:
            return [self.layout()]
        heights = [0, *(self.placement.size(width).height for width in _WIDTHS)]
        usual = laptop_width(self.scene.outline)
        widths = [x for x, a, b in zip(_WIDTHS, heights, heights[1:]) if a != b or x == usual]
        return list({id(each): each for each in map(self._drawing.arranged, widths)}.values())

    def for_browser(self) -> dict[str, Any]:
        scene, timeline, picture = self.scene, self.timeline, self.picture
        calls = scene.outline.calls
        is_steady = self.group.kind != "root" or any(self._is_deep(card) for card in scene.cards)
        return {
            "group": self.group.number,
            "path": self.group.path,
            "breadcrumb": self._breadcrumb(),
            "trail": [group.number for group in self.trail],
            "span": timeline.span(calls[self.group.start : self.group.stop]),
            "picture": picture.for_browser(self._layouts()) | {"steady": is_steady},
            "legend": picture.legend,
            "cards": [self._card(card) for card in scene.cards],
            "edges": [
                *(
                    (edge.source.number, edge.target.number)
                    for edge in scene.edges
                    if isinstance(edge.source, Card) and isinstance(edge.target, Card)
                ),
                *((card.number, card.host.number) for card in scene.cards if card.host),
            ],
            "frames": {
                group.number: timeline.span(calls[group.start : group.stop])
                for group in scene.frames
            },
        }

    def _breadcrumb(self) -> Markup:
        *outer, (_, name) = self.crumbs
        link = {"type": "button", "class_": "adept-link"}
        return join(
            (
                (tag("button", text, **link, data_enter=group.number), " › ")
                for group, text in outer
            ),
            tag("b", name),
            tag("span", self.detail, class_="adept-muted") if self.detail else None,
            map(html_chip, self.placement.devices),
        )

    @staticmethod
    def _is_deep(card: Card) -> bool:
        return card.group is not None and folding.is_deep(card.group)

    def _card(self, card: Card) -> dict[str, Any]:
        ids, timeline = self.model.value_ids, self.timeline
        runs, frames = timeline.runs(card), self.scene.frames_of(card)
        values = [card.value]
        if card.is_pill or (card.group and card.calls and not self._is_deep(card)):
            values += [value for call in card.calls for value in call.results]
            values += card.group.leaves() if card.group else ()
        return {
            "name": card.group.label if card.group else self.model.record.title(card.value),
            "value": ids[card.value],
            "values": sorted({ids[value] for value in values}),
            "span": (runs[0][0], runs[-1][1]) if runs else None,
            "steps": [step for step, _ in runs] if card.is_pill else None,
            "group": card.group and card.group.number,
            "deep": self._is_deep(card),
            "parent": frames[-1].number if frames else 0,
            "across": self.across(card),
        }

    def across(self, card: Card) -> str | None:
        """The question that explains all the steps of a folded card at once."""
        runs = self.timeline.runs(card)
        first, last = (runs[0][0], runs[-1][1]) if runs else (0, 0)
        is_several = self.timeline.is_backward and first < last and not card.is_pill
        return f"across:{first}:{last}" if is_several else None
