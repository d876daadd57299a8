"""One step of the forward pass: what went in, and what came out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from adept.records.tables import Value
from adept.viz.draw.readings import value_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import join, tag
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts, source
from adept.viz.panels.parts import Panel, note, sign, thumbnail

_MOST_OPERANDS = 6


class ForwardPanel(Panel):
    def __init__(self, model: ViewModel, number: int) -> None:
        self.model = model
        self.call = model.record.calls[number - 1] if number else None
        self.focus = self.call.outputs[0] if self.call else model.record.values[0]
        inputs = self.call.inputs if self.call else ()
        self._operands = [operand for operand in inputs if operand is not None]
        self.inputs = self._operands[:_MOST_OPERANDS]
        self.error = model.error_at(self.call) if not model.has_backward else None
        self.results = (
            list(self.call.results[:_MOST_OPERANDS]) if self.call and not self.error else []
        )

    @property
    def heading(self) -> str:
        if self.call is None:
            return "Before the forward pass"
        return f"Forward to {self.model.name(self.call.outputs[0], 48)}"

    def refs(self) -> Iterator[Ref]:
        return (Ref("value", v) for v in (*self.inputs, *self.results) if isinstance(v, Value))

    def _describe(self, operand: Any) -> str:
        if not isinstance(operand, Value):
            return operand if isinstance(operand, str) else wording.number(operand)
        summary = self.model.numbers.summary(Ref("value", operand))
        name = self.model.name(operand, 26)
        if self.error:
            return f"{name}: {wording.shape(operand.shape)} on {operand.device.label}"
        return (
            f"{name}: {wording.shape(operand.shape)}"
            if operand.shape
            else f"{name} = {value_reading(summary)}"
        )

    def _listed(self, operands: Sequence[Any]) -> str:
        shown, more = operands[:_MOST_OPERANDS], len(operands) - _MOST_OPERANDS
        return ", ".join(map(self._describe, shown)) + f" and {more:,} more" * (more > 0)

    def caption(self) -> list[str]:
        if self.call is None:
            return ["Only the inputs and parameters have values yet."]
        applied = f"{self.call.op.name}({self._listed(self._operands)})"
        if self.error:
            return [applied, self.error]
        return [f"{applied} → {self._listed(self.call.results)}"]

    def render(self) -> dict[str, Any]:
        model, call = self.model, self.call
        first, *rest = self.caption()
        if call is None:
            html = join(tag("h4", self.heading), note(first))
        else:
            before, after = (
                [
                    thumbnail(model.numbers.summary(Ref("value", v)), model.name(v, 14))
                    for v in values
                    if isinstance(v, Value) and v.shape
                ]
                for values in (self.inputs, self.results)
            )
            html = join(
                tag(
                    "h4",
                    "Forward to ",
                    tag("code", model.name(call.outputs[0], 48)),
                    source.where(call),
                ),
                source.slot(model, call),
                tag("p", first, class_="adept-applied"),
                (note(line, tone="bad") for line in rest),
                tag(
                    "div",
                    before,
                    sign("→") if before and after else None,
                    after,
                    class_="adept-maps",
                ),
            )
        return parts.step_answer(model, None, html, self.focus, self.heading, [first, *rest])
