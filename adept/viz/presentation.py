"""A pass with one folding, laid out and drawn: what a figure saves and a widget sends."""

from __future__ import annotations

import functools
from typing import Any

from adept.viz.draw import graph
from adept.viz.draw.picture import Picture
from adept.viz.draw.scrubber import bars
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import answers
from adept.viz.panels.banners import Banners
from adept.viz.panels.parts import legend
from adept.viz.scene import folding
from adept.viz.scene.layout import LayoutTimeout
from adept.viz.scene.outline import Outline
from adept.viz.scene.scene import Card, Scene
from adept.viz.scene.timeline import BackwardTimeline, ForwardTimeline, Timeline

_FIRST_MESSAGE_BYTES = 1_500_000
_OFFLINE_BYTES = 40_000_000
_LEAST_ROOM_PER_CARD = 5_000
_STEPS_OFFLINE = 10_000
_STEPS_AHEAD = 160  # explained in advance although they are inside folded cards


class Presentation:
    """It never changes: another folding or direction is another Presentation."""

    def __init__(
        self,
        model: ViewModel,
        outline: Outline,
        banners: Banners,
        opened: folding.Opened,
        direction: str = "LR",
        backward: bool = True,
    ) -> None:
        self.model, self.outline, self.banners = model, outline, banners
        self.direction, self.notice = direction, ""
        folding.check_size(outline, opened)
        while True:
            self.scene = Scene(model, outline, opened)
            try:
                self.layout = graph.place(self.scene, direction)
                break
            except LayoutTimeout as error:
                fewer = folding.halved(outline, opened)
                if fewer == opened:
                    raise
                self.notice, opened = f"{error} The view is folded further instead.", fewer
        self.opened = opened
        goes_back = backward and model.has_backward
        self.timeline: Timeline = (BackwardTimeline if goes_back else ForwardTimeline)(self.scene)

    @classmethod
    def first(
        cls, model: ViewModel, depth: int | None = None, direction: str = "LR"
    ) -> Presentation:
        outline = Outline(model.record)
        opened = folding.to_fit(outline) if depth is None else folding.to_depth(outline, depth)
        return cls(model, outline, Banners(model), opened, direction)

    def changed(
        self, opened: folding.Opened | None = None, backward: bool | None = None
    ) -> Presentation:
        return Presentation(
            self.model,
            self.outline,
            self.banners,
            self.opened if opened is None else opened,
            self.direction,
            self.timeline.is_backward if backward is None else backward,
        )

    @functools.cached_property
    def picture(self) -> Picture:
        return graph.draw(self.timeline, self.layout, self.banners.alerts)

    def for_browser(self, *, offline: bool = False) -> dict[str, Any]:
        """All that the front end needs to step through the cards on show."""
        timeline, picture = self.timeline, self.picture.for_browser()
        least = _LEAST_ROOM_PER_CARD * len(self.scene.cards)
        used = len(picture["body"]) + sum(map(len, picture["fragments"]))
        room = _OFFLINE_BYTES if offline else max(_FIRST_MESSAGE_BYTES - used * 5 // 4, least)
        return {
            "mode": "backward" if timeline.is_backward else "forward",
            "hasBackward": self.model.has_backward,
            "hasTensors": any(value.shape for value in self.model.record.values),
            "steps": timeline.count,
            "picture": picture,
            "cards": [self._card(card) for card in self.scene.cards],
            "edges": [(edge.source.number, edge.target.number) for edge in self.scene.edges],
            "frames": {
                group.number: timeline.span(self.outline.calls[group.start : group.stop])
                for group in self.scene.frames
            },
            "bars": bars(timeline),
            "banners": self.banners.html(timeline.is_backward),
            "notice": self.notice,
            "legends": {"gradient": self.picture.legend, "heat": legend()},
            "answers": answers.prepare(
                self.model, self._likely_questions(offline), room, thorough=offline
            ),
        }

    def _card(self, card: Card) -> dict[str, Any]:
        return {
            "name": card.group.label if card.group else self.model.name(card.value),
            "value": self.model.value_ids[card.value],
            "box": [round(edge, 1) for edge in self.layout.boxes[card]],
            "span": self.timeline.span(card.calls),
            "group": card.group and card.group.number,
            "parent": self.scene.frame_around(card.item).number,
            "across": self._across(card),
        }

    def _across(self, card: Card) -> str | None:
        """The question that explains all the steps of a folded card at once."""
        first, last = self.timeline.span(card.calls) or (0, 0)
        return f"across:{first}:{last}" if self.timeline.is_backward and first < last else None

    def _likely_questions(self, offline: bool) -> list[str]:
        """Most needed first: the steps of the cards on show, then their tensors, then the rest."""
        timeline, model = self.timeline, self.model
        mode = "backward" if timeline.is_backward else "forward"
        ends = {end for card in self.scene.cards for end in timeline.span(card.calls) or ()}
        inside = [step for step in range(timeline.count + 1) if step not in ends]
        inside = inside[: _STEPS_OFFLINE if offline else _STEPS_AHEAD]
        shown = [card.value for card in self.scene.cards]

        def focus_of(steps: list[int]) -> list[Any]:
            return [answers.step_panel(model, timeline.is_backward, step).focus for step in steps]

        questions = list(filter(None, map(self._across, self.scene.cards)))
        for steps, values in (([0, *sorted(ends)], shown), (inside, [])):
            values = [*values, *focus_of(steps)]
            questions += [f"{mode}:{step}" for step in steps]
            questions += [f"inspect:{model.value_ids[value]}" for value in values]
            if offline or steps is not inside:
                questions += [
                    q for v in values for q in answers.about_elements(model, v, thorough=offline)
                ]
        return questions
