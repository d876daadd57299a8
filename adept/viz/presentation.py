"""A pass with one group on show: what a figure saves and a widget sends."""

from __future__ import annotations

from typing import Any

from adept.viz.atlas import Atlas
from adept.viz.canvas import Canvas
from adept.viz.draw.scrubber import bars, blocks
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import answers
from adept.viz.panels.banners import Banners
from adept.viz.panels.parts import legend
from adept.viz.scene import folding
from adept.viz.scene.groups import Group, Item
from adept.viz.sidebar import questions as sidebar

_FIRST_MESSAGE_BYTES = 1_500_000
_OFFLINE_BYTES = 40_000_000
_LEAST_ROOM_PER_CARD = 5_000
_STEPS_OFFLINE = 10_000
_STEPS_AHEAD = 160  # explained in advance although they are inside folded cards


class Presentation:
    """It never changes: another folding, group or direction is another Presentation."""

    def __init__(self, atlas: Atlas, banners: Banners, inside: Group, backward: bool) -> None:
        self.atlas, self.banners, self.inside = atlas, banners, inside
        self.model, self.outline = atlas.model, atlas.outline
        self._backward = backward and self.model.has_backward
        self.current = self.canvas(inside)
        self.opened, self.timeline = atlas.opened, self.current.timeline

    @classmethod
    def first(cls, model: ViewModel) -> Presentation:
        banners = Banners(model)
        atlas = Atlas.first(model, banners.alerts)
        return cls(
            atlas, banners, folding.to_enter(atlas.outline, model.options.inside), backward=True
        )

    def changed(
        self,
        opened: folding.Opened | None = None,
        backward: bool | None = None,
        inside: Group | None = None,
    ) -> Presentation:
        return Presentation(
            self.atlas if opened is None else self.atlas.refolded(opened),
            self.banners,
            inside or self.inside,
            self._backward if backward is None else backward,
        )

    def canvas(self, group: Group) -> Canvas:
        return self.atlas.canvas(group, self._backward)

    def home(self, item: Item) -> Group:
        """The group whose canvas has `item` on a card of its own, or on that of its layer."""
        return self.atlas.trail(item)[-1]

    @property
    def description(self) -> str:
        return self.current.picture.description

    def for_browser(self, *, offline: bool = False) -> dict[str, Any]:
        """All that the front end needs to step through the cards on show."""
        timeline, canvas = self.timeline, self.current.for_browser()
        least = _LEAST_ROOM_PER_CARD * len(canvas["cards"])
        used = len(canvas["picture"]["cards"]) + sum(map(len, canvas["picture"]["fragments"]))
        room = _OFFLINE_BYTES if offline else max(_FIRST_MESSAGE_BYTES - used * 5 // 4, least)
        return {
            "mode": "backward" if timeline.is_backward else "forward",
            "hasBackward": self.model.has_backward,
            "hasTensors": any(value.shape for value in self.model.record.values),
            "steps": timeline.count,
            **canvas,
            "bars": bars(timeline),
            "blocks": blocks(self.model, self.outline, timeline.is_backward),
            "sidebar": sidebar.ahead(self.model, self.outline, offline=offline),
            "banners": self.banners.html(timeline.is_backward),
            "notice": self.atlas.notice,
            "legends": {"gradient": self.current.picture.legend, "heat": legend()},
            "answers": answers.prepare(
                self.model, self._likely_questions(canvas["cards"], offline), room, thorough=offline
            ),
        }

    def _likely_questions(self, cards: list[dict[str, Any]], offline: bool) -> list[str]:
        """Most needed first: the steps of the cards on show, then their tensors, then the rest."""
        timeline, model = self.timeline, self.model
        mode = "backward" if timeline.is_backward else "forward"
        ends = {end for card in cards for end in card["steps"] or card["span"] or ()}
        inside = [step for step in range(timeline.count + 1) if step not in ends]
        inside = inside[: _STEPS_OFFLINE if offline else _STEPS_AHEAD]
        shown = [card.value for card in self.current.scene.cards]

        def focus_of(steps: list[int]) -> list[Any]:
            return [answers.step_panel(model, timeline.is_backward, step).focus for step in steps]

        questions = [card["across"] for card in cards if card["across"]]
        for steps, values in (([0, *sorted(ends)], shown), (inside, [])):
            values = [*values, *focus_of(steps)]
            questions += [f"{mode}:{step}" for step in steps]
            questions += [f"inspect:{model.value_ids[value]}" for value in values]
            if offline or steps is not inside:
                questions += [
                    q for v in values for q in answers.about_elements(model, v, thorough=offline)
                ]
        return questions
