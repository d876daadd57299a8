"""The nodes of one row: a pill for ops that only move numbers, and a docked weight."""

from __future__ import annotations

from adept.viz.draw import labels
from adept.viz.draw.marks import reading_label
from adept.viz.draw.nodes import NodeDrawing, of_gradient, of_value
from adept.viz.draw.readings import value_reading
from adept.viz.draw.shapes import PAD
from adept.viz.draw.text import SMALL, fitted, label, width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.model.numbers import Ref
from adept.viz.scene.timeline import CardPhase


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
                self._changing(self._reading, of_gradient) if self.timeline.derivative else None
            )
        else:  # a mask or labels, whose values say more than that they need no gradient
            reading = self._changing(self._value, of_value)
        if self.delta:
            reading = reading_label(self.delta, self.width - PAD + 2, 11, SMALL, "warn", "delta")
        return (
            tag("path", d=f"M{PAD:g} 7.2l3.2-3.2 3.2 3.2-3.2 3.2z", fill=ink),
            label(self.shape.title, PAD + 10, 11, SMALL, part="name"),
            reading,
        )

    def _value(self, phase: CardPhase) -> Markup:
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        text = fitted(value_reading(summary, self.model.digits), 60, SMALL)
        return reading_label(text, self.width - PAD, 11, SMALL, "muted", "value")

    def _reading(self, phase: CardPhase) -> Markup:
        text, colour = self._gradient_text(phase)
        is_growing = 0 < phase.stage < self.model.flow.expected(self.card.value)
        count = labels.progress(self.model, self.card, phase) * (
            is_growing and self.timeline.is_backward and not phase.is_outdated
        )
        left = PAD + 14 + width_of(self.shape.title, SMALL)
        return join(
            label(count, left, 11, SMALL, "muted", part="op") if count else None,
            reading_label(text, self.width - PAD + 2, 11, SMALL, colour, "grad"),
        )
