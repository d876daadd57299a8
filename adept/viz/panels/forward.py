"""One step of the forward pass: what went in, and what came out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from adept.records.formulas.tree import Apply, Symbol
from adept.records.tables import Call, Value
from adept.viz.draw.readings import value_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import join, tag
from adept.viz.model.expressions import as_text, expression
from adept.viz.model.lines.line_op import LineOp
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts, source
from adept.viz.panels.formulas import reading, tensors_in, with_values
from adept.viz.panels.parts import Panel, note
from adept.viz.panels.working import Tile, Working

_MOST_OPERANDS = 6
_SIGNS = {"+": "+", "-": "−", "*": "×", "/": "/", "⊙": "⊙", "@": "@"}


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
            return (
                operand if isinstance(operand, str) else wording.number(operand, self.model.digits)
            )
        summary = self.model.numbers.summary(Ref("value", operand))
        name = self.model.name(operand, 26)
        if self.error:
            return f"{name}: {wording.shape(operand.shape)} on {operand.device.label}"
        return (
            f"{name}: {wording.shape(operand.shape)}"
            if operand.shape
            else f"{name} = {value_reading(summary, self.model.digits)}"
        )

    def _listed(self, operands: Sequence[Any]) -> str:
        shown, more = operands[:_MOST_OPERANDS], len(operands) - _MOST_OPERANDS
        return ", ".join(map(self._describe, shown)) + f" and {more:,} more" * (more > 0)

    def caption(self) -> list[str]:
        if self.call is None:
            return ["Only the inputs and parameters have values yet."]
        if self.model.is_lesson and len(self.results) == 1:
            return [self._worked(self.call, self.results[0])]
        op = self.call.op
        applied = (
            f"{op.label if isinstance(op, LineOp) else op.name}({self._listed(self._operands)})"
        )
        if self.error:
            return [applied, self.error]
        return [f"{applied} → {self._listed(self.call.results)}"]

    def _worked(self, call: Call, result: Value) -> str:
        """Such as "v = x × y = 2 × 5 = 10"; for tensors, with the result's shape."""
        model = self.model
        formula = expression(model.name, call, result, model.digits)
        sides = [model.name(result, 26), as_text(formula)]
        if result.shape:
            return f"{' = '.join(dict.fromkeys(sides))}, of shape {wording.shape(result.shape)}"
        known = {v: model.numbers.summary(Ref("value", v)) for v in tensors_in(formula)}
        numbers = {v: reading(x.item, model.digits) for v, x in known.items() if x and not x.shape}
        if len(numbers) == len(known):
            sides.append(as_text(with_values(formula, numbers)))
        sides.append(value_reading(model.numbers.summary(Ref("value", result)), model.digits))
        return " = ".join(dict.fromkeys(sides))

    def _tiles(self) -> list[Tile | str]:
        model = self.model
        before, after = (
            [
                Tile(model.numbers.summary(Ref("value", value)), model.name(value, 14))
                for value in values
                if isinstance(value, Value) and value.shape
            ]
            for values in (self.inputs, self.results)
        )
        between, arrow = ",", "→"
        if self.call and self.results:
            match expression(model.name, self.call, self.results[0]):
                case Apply(sign, (Symbol(), Symbol())) if sign in _SIGNS and len(before) == 2:
                    between, arrow = _SIGNS[sign], "="
        return [*_joined(before, between), *[arrow] * bool(before and after), *_joined(after, ",")]

    def workings(self) -> list[Working]:
        return [] if self.error else [Working(self.caption()[0], self._tiles())]

    def render(self) -> dict[str, Any]:
        model, call = self.model, self.call
        first, *rest = self.caption()
        if call is None:
            html = join(tag("h4", self.heading), note(first))
        else:
            html = join(
                tag(
                    "h4",
                    "Forward to ",
                    tag("code", model.name(call.outputs[0], 48)),
                    tag("small", call.op.name * (model.name(call.outputs[0]) != call.op.name)),
                    source.where(call),
                ),
                source.slot(model, call),
                tag("p", first, class_="adept-applied"),
                (note(line, tone="bad") for line in rest),
                parts.tiles(self._tiles(), model.digits),
            )
        return parts.step_answer(model, None, html, self.focus, self.heading, [first, *rest])


def _joined(tiles: Sequence[Tile], sign: str) -> list[Tile | str]:
    row: list[Tile | str] = []
    for tile in tiles:
        row += [sign, tile]
    return row[1:]
