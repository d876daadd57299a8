"""What cards, pills and docked weights share: a frame by state, tints and a tooltip."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator

from adept.comparison.difference import Twins
from adept.records.summary import Summary
from adept.viz.draw import labels
from adept.viz.draw.chips import device_colours
from adept.viz.draw.marks import NO_GRADIENT
from adept.viz.draw.picture import Picture
from adept.viz.draw.readings import gradient_colour, gradient_reading, value_reading
from adept.viz.draw.shapes import ROW, CardShape
from adept.viz.formatting.markup import Content, Markup, coordinate, style, tag
from adept.viz.formatting.palette import paint
from adept.viz.model.differences import Differences, delta, strength as difference_strength
from adept.viz.model.numbers import Ref
from adept.viz.scene.scene import Card
from adept.viz.scene.timeline import CardPhase, Timeline

# state: (fill, stroke, stroke width)
_FRAMES = {
    "constant": ("quiet", "line", 1.0),
    "cut": ("quiet", "edge", 1.0),
    "pending": ("card", "line", 1.2),
    "partial": ("card", "accent-soft", 1.2),
    "done": ("card", "accent-soft", 1.2),
    "receiving": ("card", "accent", 1.7),
    "active": ("accent-wash", "accent", 2.4),
    "failed": ("bad-wash", "bad", 2.4),
}
of_stage = operator.attrgetter("stage", "is_outdated")


class NodeDrawing(ABC):
    """Something with a value and a gradient, drawn at the origin."""

    radius = 8.0

    def __init__(self, timeline: Timeline, shape: CardShape, alert: str | None) -> None:
        """`alert` is the colour of a diagnosis on it."""
        self.model, self.timeline, self.card = timeline.model, timeline, shape.card
        self.shape, self.width, self.height, self.alert = shape, shape.width, shape.height, alert
        self.height -= ROW * len(shape.docked)
        self.phases = timeline.card_phases(self.card)
        self._maps: dict[tuple[str, Summary], Markup] = {}
        self.twins = difference_of(self.model.differences, self.card)
        self.delta = delta(self.twins) if self.twins and self.twins.differs else ""
        self.ops = labels.ops_in(self.model, self.card, timeline.is_backward)

    def refs(self) -> Iterator[Ref]:
        yield Ref("value", self.card.value)
        yield from (self._derivative(phase) for phase in self.phases if phase.stage)

    def _derivative(self, phase: CardPhase) -> Ref:
        return self.timeline.derivative_of(self.card.value, phase.stage)

    def gradient(self, phase: CardPhase) -> Summary | None:
        known = phase.stage and not phase.is_outdated and not self.model.options.blank
        return self.model.numbers.summary(self._derivative(phase) if known else None)

    def draw(self, picture: Picture, strength: Callable[[float], float]) -> Content:
        """`strength` maps a gradient's norm to 0..1."""
        card, model = self.card, self.model
        self._picture: Picture = weakref.proxy(picture)  # it holds this, to draw the numbers again
        return self._backing(), tag(
            "g",
            tag("title", self._tooltip()),
            self._behind(),
            self._picture.numbers_slot(self.phases, self._frame),
            self._changing(
                lambda phase: self._gradient_tint(phase, strength), of_stage, "gradient"
            ),
            picture.slot([(0, self._tint(device_colours(card.value.device)[1], 1))], "device"),
            self._difference_tint(),
            self._content(),
            class_="adept-node",
            data_name=card.group.name if card.group else model.record.title(card.value),
            data_op=card.group.kind if card.group else model.role(card.value),
            data_device=" ".join(map(str, self.shape.devices)),
            data_state_slot=picture.timeline((phase.step, phase.state) for phase in self.phases),
            data_differs=self.twins and str(self.twins.differs).lower(),
            data_card=card.number,
            data_place=card.number,
        )

    @abstractmethod
    def _content(self) -> Content: ...

    def _changing(
        self,
        part: Callable[[CardPhase], Markup],
        depends_on: Callable[[CardPhase], Hashable],
        layer: str | None = None,
    ) -> Markup:
        return self._picture.numbers_slot(self._changes(depends_on), part, layer)

    def _changes(self, depends_on: Callable[[CardPhase], Hashable]) -> list[CardPhase]:
        """The phases at which a part has to be drawn again."""
        return [next(alike) for _, alike in itertools.groupby(self.phases, depends_on)]

    def _tooltip(self) -> str:
        card, numbers = self.card, self.model.numbers
        name = card.group.label if card.group else self.model.record.title(card.value)
        what = labels.subtitle(self.model, card, self.ops, None)
        what += f", {self.ops}" * bool(card.group and self.ops not in what)
        refs = {"value": Ref("value", card.value), "gradient": numbers.upstream(card.value)}
        summarised = " and ".join(part for part, ref in refs.items() if numbers.is_summary(ref))
        return (
            f"{name} ({what}) on {' and '.join(each.label for each in self.shape.devices)}"
            + (self.shape.expression and f"\n{self.shape.title} {self.shape.expression}")
            + self._more_in_tooltip()
            + self._difference_in_tooltip()
            + (summarised and f"\nOnly a summary of its {summarised} was kept.")
        )

    def _more_in_tooltip(self) -> str:
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        return f"\nValue {value_reading(summary, self.model.digits)}"

    def _difference_in_tooltip(self) -> str:
        found = self.model.differences
        if found is None:
            return ""
        if self.twins is None:
            return f"\nIts {found.quantity} has no counterpart in {found.comparison.labels[0]}."
        most = "largest " * bool(self.card.group)
        return f"\n{delta(self.twins)}: the {most}{found.about}"

    def _difference_tint(self) -> Markup | None:
        if self.twins is None or not self.twins.differs:
            return None
        return self._tint("warn-soft", 0.2 + 0.45 * difference_strength(self.twins))

    def _backing(self) -> Content:
        """What lies under it, and under the weights that are docked on it."""
        return None

    def _behind(self) -> Content:
        if self.alert is None:
            return None
        grow = 8
        return tag(
            "rect",
            class_="adept-alert",
            x=-4,
            y=-4,
            width=self.width + grow,
            height=self.height + grow,
            rx=self.radius + 4,
            fill=paint(f"{self.alert}-soft"),
            fill_opacity=0.7,
        )

    def _is_bad(self, phase: CardPhase) -> bool:
        gradient = self.gradient(phase)
        return (phase.bad and not self.model.options.blank) or (
            gradient is not None and not gradient.is_finite
        )

    def _frame(self, phase: CardPhase) -> Markup:
        return _frame(self.width, self.height, self.radius, phase.state, self._is_bad(phase))

    def _tint(self, colour: str, opacity: float) -> Markup:
        start = _tint_start(self.width, self.height, self.radius, colour)
        return Markup(f'{start} fill-opacity="{coordinate(opacity)}"></rect>')

    def _gradient_tint(self, phase: CardPhase, strength: Callable[[float], float]) -> Markup:
        gradient = self.gradient(phase)
        if gradient is None or not gradient.is_finite or not gradient.norm:
            return Markup()
        return self._tint("accent", 0.03 + 0.37 * strength(gradient.norm))

    def _gradient_text(self, phase: CardPhase) -> tuple[str, str]:
        """Its words and colour."""
        if self.model.options.blank and phase.state not in NO_GRADIENT:
            return "", "muted"
        if phase.is_asked:
            return "?", "accent"
        if not phase.stage:
            return NO_GRADIENT.get(phase.state, "pending"), "muted"
        if phase.is_outdated:
            return "adding up", "muted"
        summary = self.gradient(phase)
        colour = gradient_colour(summary)
        # Zero so far is no warning while more is to come, nor is a tangent of zero.
        expected = self.model.flow.expected(self.card.value)
        is_partial = phase.stage < expected or not self.timeline.is_backward
        return gradient_reading(
            summary, self.model.digits
        ), "accent" if colour == "warn" and is_partial else colour


@functools.lru_cache(maxsize=256)  # cards have few sizes
def _frame(width: float, height: float, radius: float, state: str, is_bad: bool) -> Markup:
    fill, stroke, stroke_width = _FRAMES[state]
    return tag(
        "rect",
        class_="adept-frame",
        width=width,
        height=height,
        rx=radius,
        fill=paint("bad-wash" if is_bad else fill),
        stroke=paint("bad" if is_bad else stroke),
        stroke_width=stroke_width,
        stroke_dasharray="5 3" if state == "cut" else None,
    )


@functools.lru_cache(maxsize=256)
def _tint_start(width: float, height: float, radius: float, colour: str) -> str:
    inside = {"x": 1.3, "y": 1.3, "width": width - 2.6, "height": height - 2.6}
    return "<rect" + style(**inside, rx=radius - 1.3, fill=paint(colour))


def of_value(phase: CardPhase) -> Hashable:
    """All that the drawing of a value takes from a phase."""
    return phase.has_value, phase.state == "failed"


def of_gradient(phase: CardPhase) -> Hashable:
    lack = NO_GRADIENT.get(phase.state)
    return phase.stage, phase.is_outdated, phase.is_asked, lack, phase.state == "failed"


def difference_of(found: Differences | None, card: Card) -> Twins | None:
    if found is None or card.group is None:
        return found.of(card.value) if found else None
    return found.of_calls(card.calls) or found.worst(card.group.leaves())
