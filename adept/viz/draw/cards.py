"""Drawing a card: a tensor, or a folded group with its output."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable, Iterator

from adept.records.data import DeviceName
from adept.records.summary import Summary
from adept.records.tables import Value
from adept.viz.draw.heatmap import vector_map
from adept.viz.draw.picture import Picture
from adept.viz.draw.readings import gradient_colour, gradient_reading, value_reading
from adept.viz.draw.text import fitted, label, pill, pill_width, width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, coordinate, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.layout import Box, Size
from adept.viz.scene.scene import Card
from adept.viz.scene.timeline import CardPhase, Timeline

_PAD = 10.0
_NARROWEST, _WIDEST_NAME = 152.0, 150.0
_SCALAR_HEIGHT, _TENSOR_HEIGHT = 78.0, 92.0
_MAP_TOP, _MAP_HEIGHT, _MAP_CELLS = 41.0, 28.0, (8, 16)
_FOLD_ICON = 16.0
_BACK = {"packed": "unpacked", "offloaded": "reloaded", "recomputed": "recomputed"}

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
_HOW_TO_READ = "\nThe value, with mean ± spread; then the gradient, with its ‖norm‖"
_NO_GRADIENT = {"constant": "none", "cut": "cut off"}


def title(model: ViewModel, card: Card) -> str:
    return card.group.label if card.group else model.name(card.value)


def device_colours(device: DeviceName) -> tuple[str, str]:
    """Ink and background."""
    role = f"gpu{(device.number or 0) % 3}"
    return ("muted", "chip") if device.type == "cpu" else (role, f"{role}-wash")


def _device_text(device: DeviceName) -> str:
    return f"{device} simulated" if device.simulated else str(device)


def _chip_width(device: DeviceName) -> float:
    return width_of(_device_text(device), 9.5, bold=True) + 11


def _is_scalar(value: Value) -> bool:
    return math.prod(value.shape) == 1


def ops_in(model: ViewModel, card: Card, backward: bool) -> str:
    """Going backward only the ops that take a step count, unless none does."""
    if card.group is not None and card.group.kind == "leaves":
        return f"one of {card.group.cards:,}"
    steps = sum(call in model.flow.step_of for call in card.calls) if backward else 0
    return wording.counted(steps or len(card.calls), "op")


def _subtitle(model: ViewModel, card: Card, ops: str, stage: int | None) -> str:
    value, group, call = card.value, card.group, card.call
    if group is not None:
        parts = [group.detail if group.ops == 1 and group.detail else ops]
        result = model.name(value)
        if result.isidentifier() and result != model.role(value):
            parts[0] += f" → {result}"
    else:
        parts = [model.role(value)]
    if call is not None and len(call.results) > 1:
        parts.append(f"{len(call.results)} results")
    if call is not None and model.error_at(call) and not model.has_backward:
        return f"{parts[0]} · failed"
    expected = model.flow.expected(value)
    counts = stage is not None and expected > 1 and group is None
    if value.shape or not counts:
        parts.append(wording.shape(value.shape))
    if counts and stage is not None:
        parts.append(f"{min(stage, expected)} of {expected} received")
    return " · ".join(parts)


def card_size(model: ViewModel, card: Card) -> Size:
    name = min(width_of(title(model, card), 13, bold=True), _WIDEST_NAME)
    heading = name + _FOLD_ICON * bool(card.group) + 8 + _chip_width(card.value.device)
    ops = ops_in(model, card, backward=False)  # the longer, so that both ways have one layout
    subtitle = width_of(_subtitle(model, card, ops, model.flow.expected(card.value)), 11)
    width = max(_NARROWEST, 2 * _PAD + max(heading, min(subtitle, 210)))
    if model.error_at(card.call):
        return max(width, 250), _TENSOR_HEIGHT + 14
    return math.ceil(width), _SCALAR_HEIGHT if _is_scalar(card.value) else _TENSOR_HEIGHT


class CardDrawing:
    def __init__(self, timeline: Timeline, card: Card, box: Box) -> None:
        self.model, self.timeline, self.card, self.box = timeline.model, timeline, card, box
        self.phases = timeline.card_phases(card)
        self.ops = ops_in(self.model, card, timeline.is_backward)
        self.width, self.height = box.width, box.height

    def refs(self) -> Iterator[Ref]:
        yield Ref("value", self.card.value)
        yield from (Ref("gradient", self.card.value, p.stage) for p in self.phases if p.stage)

    def gradient(self, phase: CardPhase) -> Summary | None:
        ref = Ref("gradient", self.card.value, phase.stage) if phase.stage else None
        return self.model.numbers.summary(ref)

    def draw(
        self, picture: Picture, strength: Callable[[float], float], alert: str | None
    ) -> Markup:
        """`strength` maps a gradient's norm to 0..1. `alert` is the colour of a diagnosis on it."""
        card, model = self.card, self.model
        name = title(model, card)

        def changing(part: Callable[[CardPhase], Markup], layer: str | None = None) -> Markup:
            return picture.slot(((phase.step, part(phase)) for phase in self.phases), layer)

        return tag(
            "g",
            tag(
                "title",
                f"{name} ({_subtitle(model, card, self.ops, None)}) on {card.value.device.label}"
                + ("" if _is_scalar(card.value) else _HOW_TO_READ)
                + self._only_summaries(),
            ),
            self._halo(alert) if alert else None,
            self._outline("card", "line", 1, offset=4) if card.group else None,
            changing(self._frame),
            changing(lambda phase: self._gradient_tint(phase, strength), "gradient"),
            changing(lambda _: self._tint(device_colours(card.value.device)[1], 1), "device"),
            self._heading(name),
            changing(self._second_line),
            changing(lambda phase: self._value(phase, alert)),
            changing(self._gradient) if self.timeline.is_backward else None,
            picture.slot(self._badges()),
            class_="adept-node",
            data_name=card.group.name if card.group else name,
            data_op=card.group.kind if card.group else model.role(card.value),
            data_device=str(card.value.device),
            data_state_slot=picture.timeline((phase.step, phase.state) for phase in self.phases),
            data_card=card.number,
            transform=f"translate({coordinate(self.box.x)} {coordinate(self.box.y)})",
        )

    def _outline(
        self, fill: str, stroke: str, width: float, *, offset: float = 0, dashed: bool = False
    ) -> Markup:
        return tag(
            "rect",
            class_=None if offset else "adept-frame",
            x=offset or None,
            y=offset or None,
            width=self.width,
            height=self.height,
            rx=9,
            fill=paint(fill),
            stroke=paint(stroke),
            stroke_width=width,
            stroke_dasharray="5 3" if dashed else None,
        )

    def _halo(self, colour: str) -> Markup:
        grow = 10 + 4 * bool(self.card.group)
        return tag(
            "rect",
            class_="adept-alert",
            x=-5,
            y=-5,
            width=self.width + grow,
            height=self.height + grow,
            rx=13,
            fill=paint(f"{colour}-soft"),
            fill_opacity=0.7,
        )

    def _frame(self, phase: CardPhase) -> Markup:
        fill, stroke, width = _FRAMES[phase.state]
        gradient = self.gradient(phase)
        if phase.bad or (gradient is not None and not gradient.is_finite):
            fill, stroke = "bad-wash", "bad"
        return self._outline(fill, stroke, width, dashed=phase.state == "cut")

    def _tint(self, colour: str, opacity: float) -> Markup:
        inside = {"x": 1.3, "y": 1.3, "width": self.width - 2.6, "height": self.height - 2.6}
        return tag("rect", **inside, rx=7.7, fill=paint(colour), fill_opacity=opacity)

    def _gradient_tint(self, phase: CardPhase, strength: Callable[[float], float]) -> Markup:
        gradient = self.gradient(phase)
        if gradient is None or not gradient.is_finite or not gradient.norm:
            return Markup()
        return self._tint("accent", 0.03 + 0.37 * strength(gradient.norm))

    def _heading(self, name: str) -> Markup:
        device, group = self.card.value.device, self.card.group
        chip, (ink, wash) = _chip_width(device), device_colours(device)
        left, right = _PAD + _FOLD_ICON * bool(group), self.width - _PAD + 3
        shown = fitted(name, right - chip - 4 - left, 13, bold=True)
        return join(
            fold_icon(_PAD, 8.5, plus=True, data_expand=group.number) if group else None,
            label(shown, left, 19, 13, bold=True, part="name"),
            tag("rect", x=right - chip, y=7, width=chip, height=15, rx=7.5, fill=paint(wash)),
            label(
                _device_text(device),
                right - chip / 2,
                17.7,
                9.5,
                ink,
                anchor="middle",
                bold=True,
                part="device",
            ),
        )

    def _only_summaries(self) -> str:
        numbers, value = self.model.numbers, self.card.value
        refs = {"value": Ref("value", value), "gradient": numbers.upstream(value)}
        which = " and ".join(name for name, ref in refs.items() if numbers.is_summary(ref))
        return which and f"\nOnly a summary of its {which} was kept."

    def _second_line(self, phase: CardPhase) -> Markup:
        stage = phase.stage if self.timeline.is_backward else None
        text = _subtitle(self.model, self.card, self.ops, stage)
        return label(fitted(text, self.width - 2 * _PAD + 1, 11), _PAD, 34, 11, "muted", part="op")

    def _value(self, phase: CardPhase, alert: str | None) -> Markup:
        if phase.state == "failed" and self.card.call is not None:
            return self._error(self.model.error_at(self.card.call) or "")
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        if not phase.has_value:
            return self._half("value", None, "pending", "muted")
        # An inf that no diagnosis objects to is most likely a mask.
        is_bad = summary is not None and (summary.nans or (summary.infs and alert == "bad"))
        colour = "muted" if summary is None else "bad" if is_bad else "ink"
        return self._half("value", summary, value_reading(summary), colour)

    def _gradient(self, phase: CardPhase) -> Markup:
        if phase.state == "failed" and self.card.call is not None:
            return Markup()
        if not phase.stage:
            return self._half("grad", None, _NO_GRADIENT.get(phase.state, "pending"), "muted")
        summary = self.gradient(phase)
        fresh = phase.state == "receiving"
        return self._half(
            "grad", summary, gradient_reading(summary), gradient_colour(summary), fresh
        )

    def _half(
        self, part: str, summary: Summary | None, text: str, colour: str, bold: bool = False
    ) -> Markup:
        """The value or the gradient: a row for a scalar, a heat map over a reading otherwise."""
        right, first = self.width - _PAD, part == "value"
        style = {"mono": True, "bold": bold or colour == "bad", "italic": text == "pending"}
        if _is_scalar(self.card.value):
            y = 68 if not first else 52 if self.timeline.is_backward else 60
            reading = label(text, right, y, 12.5, colour, anchor="end", part=part, **style)
            return join(label(part, _PAD, y, 11, "muted"), reading)
        width = (self.width - 2 * _PAD - 6) / 2 if self.timeline.is_backward else right - _PAD
        x = _PAD if first else right - width
        if summary is None:
            picture = _empty_map(x, width, text)
        else:
            picture = vector_map(summary, x, _MAP_TOP, width, _MAP_HEIGHT, _MAP_CELLS)
        size = min(10.5, (width + 4) / width_of(text, 1, mono=True))
        anchor = None if first else "end"
        return join(
            picture,
            label(text, x if first else right, 83, size, colour, anchor=anchor, part=part, **style),
        )

    def _error(self, message: str) -> Markup:
        message = re.sub(r"(?<=\d,) (?=\d)", "\N{NO-BREAK SPACE}", message)  # shapes stay whole
        lines = textwrap.wrap(
            message, int((self.width - 2 * _PAD) / 5.6), max_lines=4, placeholder="…"
        )
        return join(
            label(line, _PAD, 52 + 14 * row, 11, "bad", part="error")
            for row, line in enumerate(lines)
        )

    def _badges(self) -> list[tuple[int, str]]:
        """Notes on the lower border: where the value waits for backward, and hooks."""
        if not self.timeline.is_backward:
            return [(0, "")]
        flow, value = self.model.flow, self.card.value
        notes: list[tuple[int, str]] = [(0, "")]
        away = [save for save in self.model.memory.saves.get(value, ()) if save.how != "kept"]
        if away:
            step, how = away[0]
            waiting = "dropped" if how == "recomputed" else how
            notes += [(0, f"{waiting} until step {step}"), (step, f"{_BACK[how]} at step {step}")]
        if value in flow.changes:
            notes.append((flow.step_of_stage(value, flow.final_stage(value)), "changed by a hook"))
        return [(step, text and self._badge(text)) for step, text in notes]

    def _badge(self, text: str) -> Markup:
        x = self.width - 6 - pill_width(text) / 2
        return tag(
            "g", pill(text, x, self.height + 5, "warn", fill="warn-wash"), class_="adept-badge"
        )


def _empty_map(x: float, width: float, reading: str) -> Markup:
    """Dashed while something is still to come; struck through if nothing will."""
    y, height, pending = _MAP_TOP, _MAP_HEIGHT, reading == "pending"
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
