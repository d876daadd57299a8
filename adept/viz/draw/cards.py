"""Drawing a card: a tensor, or a folded group with its output. Also pills and docked weights."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
import textwrap
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator

from adept.backend.dtypes import is_floating
from adept.comparison.difference import Twins
from adept.records.summary import Summary
from adept.viz.draw import labels
from adept.viz.draw.chips import chip, chip_width, device_colours
from adept.viz.draw.heatmap import number_grid, vector_map
from adept.viz.draw.picture import Picture
from adept.viz.draw.readings import gradient_colour, gradient_reading, value_reading
from adept.viz.draw.shapes import CELL_HEIGHT, FOLD_ICON, GRID_TOP, MAP_HEIGHT, PAD, ROW, CardShape
from adept.viz.draw.text import SMALL, fitted, is_norm, label, pill, pill_width, width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.layout.sheet import Box
from adept.viz.model.differences import Differences, delta, strength as difference_strength
from adept.viz.model.numbers import Ref
from adept.viz.scene.scene import Card
from adept.viz.scene.timeline import CardPhase, Timeline

_MAP_CELLS = (6, 14)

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
_HOW_TO_READ = "\nThe value, with mean ± spread; then the {}, with its ‖norm‖"
_NO_GRADIENT = {"constant": "none", "cut": "cut off"}
_STAGE = operator.attrgetter("stage", "is_outdated")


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
            self._changing(lambda phase: self._gradient_tint(phase, strength), _STAGE, "gradient"),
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
        fill, stroke, width = _FRAMES[phase.state]
        if self._is_bad(phase):
            fill, stroke = "bad-wash", "bad"
        return tag(
            "rect",
            class_="adept-frame",
            width=self.width,
            height=self.height,
            rx=self.radius,
            fill=paint(fill),
            stroke=paint(stroke),
            stroke_width=width,
            stroke_dasharray="5 3" if phase.state == "cut" else None,
        )

    def _tint(self, colour: str, opacity: float) -> Markup:
        inside = {"x": 1.3, "y": 1.3, "width": self.width - 2.6, "height": self.height - 2.6}
        return tag("rect", **inside, rx=self.radius - 1.3, fill=paint(colour), fill_opacity=opacity)

    def _gradient_tint(self, phase: CardPhase, strength: Callable[[float], float]) -> Markup:
        gradient = self.gradient(phase)
        if gradient is None or not gradient.is_finite or not gradient.norm:
            return Markup()
        return self._tint("accent", 0.03 + 0.37 * strength(gradient.norm))

    def _gradient_text(self, phase: CardPhase) -> tuple[str, str]:
        """Its words and colour."""
        if self.model.options.blank and phase.state not in _NO_GRADIENT:
            return "", "muted"
        if phase.is_asked:
            return "?", "accent"
        if not phase.stage:
            return _NO_GRADIENT.get(phase.state, "pending"), "muted"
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


class PillDrawing(NodeDrawing):
    radius = 11.0

    def _content(self) -> Content:
        return label(self.shape.title, self.width / 2, 15, SMALL, anchor="middle", part="name")

    def _more_in_tooltip(self) -> str:
        steps = (f"{c.op.name} → {wording.shape(c.outputs[0].shape)}" for c in self.card.calls[:12])
        return "\n" + ", ".join(steps)


class DockDrawing(NodeDrawing):
    """A weight, as a row of the card that uses it."""

    radius = 4.0

    def _behind(self) -> Content:
        assert self.card.host is not None
        is_first = self.card is self.card.host.docked[0]
        line = tag("path", d=f"M1 0h{self.width - 2:g}", stroke=paint("line"))
        mark = self.alert and self._wash(self.alert, "adept-alert")
        return None if is_first else line, mark

    def _frame(self, phase: CardPhase) -> Markup:
        wash = "bad" if self._is_bad(phase) else "accent" if phase.state == "receiving" else None
        return self._wash(wash, "adept-frame")

    def _wash(self, colour: str | None, kind: str) -> Markup:
        size = {"x": 2, "y": 1.2, "width": self.width - 4, "height": self.height - 2.4}
        fill, opacity = paint(f"{colour}-soft" if colour else "card"), 0.45 if colour else 0
        return tag("rect", class_=kind, **size, rx=self.radius, fill=fill, fill_opacity=opacity)

    def _content(self) -> Content:
        value = self.card.value
        ink = paint("ink" if value.requires_grad else "edge")
        if value.requires_grad or value.is_member:
            reading = (
                self._changing(self._reading, _of_gradient) if self.timeline.derivative else None
            )
        else:  # a mask or labels, whose values say more than that they need no gradient
            reading = self._changing(self._value, _of_value)
        if self.twins is not None and self.twins.differs:
            reading = _reading(delta(self.twins), self.width - PAD + 2, 11, SMALL, "warn", "delta")
        return (
            tag("path", d=f"M{PAD:g} 7.2l3.2-3.2 3.2 3.2-3.2 3.2z", fill=ink),
            label(self.shape.title, PAD + 10, 11, SMALL, part="name"),
            reading,
        )

    def _value(self, phase: CardPhase) -> Markup:
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        text = fitted(value_reading(summary, self.model.digits), 60, SMALL)
        return _reading(text, self.width - PAD, 11, SMALL, "muted", "value")

    def _reading(self, phase: CardPhase) -> Markup:
        text, colour = self._gradient_text(phase)
        is_growing = 0 < phase.stage < self.model.flow.expected(self.card.value)
        count = labels.progress(self.model, self.card, phase) * (
            is_growing and self.timeline.is_backward and not phase.is_outdated
        )
        left = PAD + 14 + width_of(self.shape.title, SMALL)
        return join(
            label(count, left, 11, SMALL, "muted", part="op") if count else None,
            _reading(text, self.width - PAD + 2, 11, SMALL, colour, "grad"),
        )


class CardDrawing(NodeDrawing):
    def _more_in_tooltip(self) -> str:
        second = "tangent" if self.timeline.derivative == "tangent" else "gradient"
        return "" if self.shape.is_scalar else _HOW_TO_READ.format(second)

    def _backing(self) -> Content:
        shape = self.shape
        size = {"width": self.width, "height": shape.height, "rx": self.radius}
        offsets = [3] * shape.is_deep + [0] * bool(shape.docked)
        sheets = [
            tag("rect", x=at, y=at, **size, fill=paint("card"), stroke=paint("line"))
            for at in offsets
        ]
        return tag("g", sheets, data_place=self.card.number) if sheets else None

    def _content(self) -> Content:
        return (
            self._heading(),
            self._picture.slot([(x.step, self._second_line(x)) for x in self._changes(_STAGE)]),
            self._changing(self._value, _of_value),
            self._changing(self._gradient, _of_gradient) if self.timeline.derivative else None,
            self._notes(),
            self._difference(),
        )

    def _difference(self) -> Markup | None:
        """On its top edge, so that the layout is that of any other view."""
        if self.twins is None or not self.twins.differs:
            return None
        text = delta(self.twins)
        mark = pill(text, self.width - pill_width(text) / 2 - 4, -5.5, "warn")
        return tag("g", mark, class_="adept-delta")

    def _heading(self) -> Markup:
        shape, group = self.shape, self.card.group
        left, right = PAD + FOLD_ICON * shape.is_deep, self.width - PAD + 3
        device = shape.chip
        right -= chip_width(device) + 3 if device else 0
        after = left + width_of(shape.title, 12.5, bold=True) + 3
        expression = fitted(shape.expression, right - after, 12.5)
        if width_of(shape.expression, 12.5) > right - after and not self.model.is_lesson:
            expression = ""  # the tooltip has it
        return join(
            fold_icon(PAD, 6, plus=True, data_enter=group.number)
            if group and shape.is_deep
            else None,
            label(
                fitted(shape.title, right - left, 12.5, bold=True),
                left,
                16,
                12.5,
                bold=True,
                part="name",
            ),
            label(expression, after, 16, 12.5, "muted", part="expression") if expression else None,
            chip(device, right + 3, 4) if device else None,
        )

    def _second_line(self, phase: CardPhase) -> Markup:
        counted = phase if self.timeline.is_backward else None
        text = fitted(
            labels.subtitle(self.model, self.card, self.ops, counted),
            self.width - 2 * PAD + 3,
            SMALL,
        )
        return label(text, PAD, 29.5, SMALL, "muted", part="op")

    def _value(self, phase: CardPhase) -> Markup:
        call = self.card.call
        if phase.state == "failed" and (error := labels.error(self.model, self.card)):
            return self._error(error)
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        if not phase.has_value:
            return self._half("value", None, "pending", "muted")
        # An inf that no diagnosis objects to is most likely a mask.
        is_bad = summary is not None and (summary.nans or (summary.infs and self.alert == "bad"))
        colour = "muted" if summary is None else "bad" if is_bad else "ink"
        text = value_reading(summary, self.model.digits)
        if call is not None and call.op.name == "masked_fill" and not is_bad:
            text = text.replace(" inf", " masked")
        return self._half("value", summary, text, colour)

    def _gradient(self, phase: CardPhase) -> Markup:
        if phase.state == "failed" and labels.error(self.model, self.card):
            return Markup()
        return self._half(
            self.timeline.derivative, self.gradient(phase), *self._gradient_text(phase)
        )

    def _half(self, part: str, summary: Summary | None, text: str, colour: str) -> Markup:
        """The value or the gradient: a row for a scalar, a heat map over a reading otherwise."""
        shape, right, first = self.shape, self.width - PAD, part == "value"
        if shape.is_scalar and not shape.is_compact:
            y = 64 if not first else 48 if self.timeline.derivative else 56
            reading = _reading(text, right, y, 12.5, colour, part, mono=True)
            if not text:  # to be filled in
                left = PAD + width_of(part, SMALL) + 9
                reading = _empty(left, y - 12, right - left, 16, "pending")
            elif text == "?":  # for the quiz's box
                box = {"x": PAD + 30, "y": y - 13, "width": right - PAD - 26, "height": 19}
                reading = tag("foreignObject", "", **box, class_="adept-answer-place")
            return join(label(part, PAD, y, SMALL, "muted"), self._handle(reading, part))
        if shape.grid:
            return self._elements(part, summary, text, colour)
        width = (self.width - 2 * PAD - 6) / 2 if self.timeline.derivative else right - PAD
        x = PAD if first else right - width
        if first and width_of(text, SMALL) + self._widest_gradient > self.width - 2 * PAD + 3:
            text = value_reading(summary, self.model.digits, is_brief=True) if "±" in text else text
        text = fitted(text, width + (13 if first else 5), SMALL)
        reading = _reading(
            text, x - 1 if first else right + 2, shape.body - 5, SMALL, colour, part, first
        )
        if shape.is_compact:
            return (
                self._handle(reading, part) if text else _empty(x, shape.body - 16, width, 13, text)
            )
        if summary is None or (summary.size and not summary.has_thumbnail):
            return join(_empty(x, GRID_TOP, width, MAP_HEIGHT, text), reading)
        key = part, summary
        if key not in self._maps:
            self._maps[key] = vector_map(summary, x, GRID_TOP, width, MAP_HEIGHT, _MAP_CELLS)
        return join(self._maps[key], reading)

    @functools.cached_property
    def _widest_gradient(self) -> float:
        texts = (self._gradient_text(phase)[0] for phase in self.phases)
        return max(width_of(text, SMALL, mono=is_norm(text)) for text in texts)

    def _input_number(self, part: str) -> int | None:
        """The page lets the user drag the value of an input."""
        value = self.card.value
        is_own = part == "value" and self.card.item is value and is_floating(value.dtype)
        return self.model.value_ids[value] if is_own else None

    def _handle(self, reading: Markup, part: str) -> Markup:
        number = self._input_number(part) if self.shape.is_scalar else None
        return reading if number is None else tag("g", reading, data_touch=f"{number} 0")

    def _elements(self, part: str, summary: Summary | None, text: str, colour: str) -> Markup:
        """A small tensor's numbers, over a caption."""
        shape, is_gradient = self.shape, part != "value"
        rows, columns = shape.grid or (1, 1)
        inner, height = self.width - 2 * PAD, rows * CELL_HEIGHT
        width = inner if shape.is_stacked else (inner - 6) / 2
        x, y = PAD, GRID_TOP
        if is_gradient and shape.is_stacked and not self.card.value.requires_grad:
            return _reading(text, x + width, y + height + 12, SMALL, colour, part)
        if is_gradient:
            x, y = (x, y + height + 17) if shape.is_stacked else (x + width + 6, y)
        base = y + height + 12
        if summary is None:
            numbers = _empty(x, y, width, height, text)
        else:
            cells = summary.grid.reshape(rows, columns)
            numbers = number_grid(
                summary,
                cells,
                Box(x, y, width, height),
                self.model.digits,
                self._input_number(part),
            )
        # Beside the elements, a mean and a spread would say nothing.
        text = "" if summary is not None and colour == "ink" else text
        has_room = width_of(text, SMALL, mono=True) + width_of(part, SMALL) + 4 <= width
        return join(
            numbers,
            label(part, x, base, SMALL, "muted") if has_room else None,
            _reading(text, x + width + 2, base, SMALL, colour, part) if text else None,
        )

    def _error(self, message: str) -> Markup:
        message = re.sub(r"(?<=\d,) (?=\d)", "\N{NO-BREAK SPACE}", message)  # shapes stay whole
        lines = textwrap.wrap(
            message, int((self.width - 2 * PAD) / 5.6), max_lines=4, placeholder="…"
        )
        return join(
            label(line, PAD, 46 + 14 * row, SMALL, "bad", part="error")
            for row, line in enumerate(lines)
        )

    def _notes(self) -> Iterator[Markup]:
        """The rows between its numbers and its weights."""
        shape, top = self.shape, self.shape.body
        for row in shape.device_rows:
            left = PAD - 2
            for device in row:
                yield chip(device, left, top - 1)
                left += chip_width(device) + 3
            top += ROW
        if shape.transfers:
            yield label(shape.transfers, PAD, top + 10.5, SMALL, "muted", part="transfers")
            top += ROW
        if self.timeline.is_backward and shape.badges:
            notes = [(step, self._badge(text, top)) for step, text in shape.badges]
            yield self._picture.slot([(0, ""), *notes])

    def _badge(self, text: str, top: float) -> Markup:
        size = {"width": math.ceil(width_of(text, SMALL)) + 8, "height": ROW - 2, "rx": 4}
        return tag(
            "g",
            tag("rect", x=PAD - 4, y=top, **size, fill=paint("warn-wash")),
            label(text, PAD, top + 10.5, SMALL, "warn"),
            class_="adept-badge",
        )


def _of_value(phase: CardPhase) -> Hashable:
    """All that the drawing of a value takes from a phase."""
    return phase.has_value, phase.state == "failed"


def _of_gradient(phase: CardPhase) -> Hashable:
    lack = _NO_GRADIENT.get(phase.state)
    return phase.stage, phase.is_outdated, phase.is_asked, lack, phase.state == "failed"


def difference_of(found: Differences | None, card: Card) -> Twins | None:
    if found is None or card.group is None:
        return found.of(card.value) if found else None
    return found.of_calls(card.calls) or found.worst(card.group.leaves())


def drawing_for(timeline: Timeline, shape: CardShape, alert: str | None) -> NodeDrawing:
    kind = DockDrawing if shape.card.host else PillDrawing if shape.card.is_pill else CardDrawing
    return kind(timeline, shape, alert)


def _reading(
    text: str,
    x: float,
    y: float,
    size: float,
    colour: str,
    part: str,
    is_left: bool = False,
    mono: bool = False,
) -> Markup:
    anchor, italic = None if is_left else "end", text in ("pending", "adding up")
    style = {"mono": mono or is_norm(text), "bold": colour == "bad", "italic": italic}
    return label(text, x, y, size, colour, anchor=anchor, part=part, **style)


def _empty(x: float, y: float, width: float, height: float, reading: str) -> Markup:
    """Dashed while something is still to come; struck through if nothing will."""
    pending = reading in ("pending", "adding up", "", "?")
    path = f"M{x:.1f} {y}h{width:.1f}v{height}h-{width:.1f}z"
    if reading in _NO_GRADIENT.values():
        path += f"m0 {height}l{width:.1f} -{height}"
    stroke = paint("edge" if pending else "line")
    return tag(
        "path", d=path, fill="none", stroke=stroke, stroke_dasharray="3 2.5" if pending else None
    )


def fold_icon(x: float, y: float, *, plus: bool, **data: int) -> Markup:
    """A boxed plus or minus. Drawn, since not every font has one."""
    sign = f"M{x + 2.5:.1f} {y + 5.5:.1f}h6" + "m-3 -3v6" * plus
    return tag(
        "g",
        tag("rect", x=x - 5, y=y - 5, width=21, height=21, fill=paint("card"), fill_opacity=0),
        tag("rect", x=x, y=y, width=11, height=11, rx=2, fill=paint("card"), stroke=paint("ink")),
        tag("path", d=sign, stroke=paint("ink"), stroke_width=1.3),
        class_="adept-fold",
        **data,
    )
