"""One step of forward mode: a result, and its tangent from those of the operands."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from adept.records.formulas.tree import Gradient, Symbol, Text
from adept.records.tables import Value
from adept.viz.draw.readings import gradient_reading, value_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, join, tag
from adept.viz.model.expressions import as_text, expression
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts, source
from adept.viz.panels.formulas import Equation, reading
from adept.viz.panels.parts import Panel, note
from adept.viz.panels.tangent_rule import TangentRule, moved_name, tangent_of
from adept.viz.panels.working import Tile, Working

_MOST_TENSORS = 4


class TangentPanel(Panel):
    def __init__(self, model: ViewModel, number: int) -> None:
        assert model.tangents is not None
        self.model, self._tangents = model, model.tangents
        self.call = call = model.record.calls[number - 1] if number else None
        self.focus = model.flow.shown_output(call) if call else self._tangents.moved
        results = [each for each in (call.results if call else ()) if self._tangents.has(each)]
        self._rules = [TangentRule(model, call, each) for each in results[:_MOST_TENSORS] if call]
        positions = self._tangents.positions(call)[:_MOST_TENSORS] if call else []
        self._inputs = list(dict.fromkeys(call.inputs[at] for at in positions if call))

    @property
    def heading(self) -> str:
        if self.call is None:
            return f"Forward mode by {moved_name(self.model)}"
        return f"Forward to {self.model.name(self.focus, 48)}"

    def refs(self) -> Iterator[Ref]:
        for value in (*self._inputs, self.focus):
            yield from (Ref("value", value), Ref("tangent", value))

    def _dotted(self, value: Value) -> str:
        return as_text(tangent_of(self.model, Symbol(self.model.name(value, 26))))

    def _seed(self) -> Equation:
        model, moved, direction = self.model, self._tangents.moved, self._tangents.direction
        left = tangent_of(model, Symbol(model.name(moved, 26)))
        seed = model.numbers.summary(Ref("tangent", moved))
        if seed is not None and seed.size == 1:
            return Equation(left, [reading(seed.item, model.digits)])
        if direction.tangent is not None:
            return Equation(left, [Text("the given tangent")])
        return Equation(left, [Text(f"1 at {wording.index(direction.element)}, 0 elsewhere")])

    def _equations(self) -> list[Equation]:
        return [rule.equation() for rule in self._rules] if self.call else [self._seed()]

    def _primal(self) -> str:
        model, value = self.model, self.focus
        assert self.call is not None
        sides = [
            model.name(value, 26),
            as_text(expression(model.name, self.call, value, model.digits)),
        ]
        if math.prod(value.shape) == 1:
            sides.append(value_reading(model.numbers.summary(Ref("value", value)), model.digits))
        return " = ".join(dict.fromkeys(sides))

    def _remark(self) -> str:
        model, value, by = self.model, self.focus, moved_name(self.model)
        if self.call is None:
            along = ", the distance along it" * (self._tangents.direction.tangent is not None)
            return f"A tangent is a derivative by {by}{along}. Those of the other inputs are 0."
        if not self._rules:
            return f"No derivative goes through {model.name(value, 26)}, so it has no tangent."
        if value not in model.record.roots:
            return ""
        whole = as_text(Gradient(Symbol(model.name(value, 26)), Symbol(by)))
        tangent = model.numbers.summary(Ref("tangent", value))
        if math.prod(value.shape) == 1:
            return f"So {whole} = {gradient_reading(tangent, model.digits)}."
        return f"That is {whole}, for all its elements in one pass."

    def caption(self) -> list[str]:
        lines = [self._primal() if self.call else "", *(x.text for x in self._equations())]
        return [line for line in (*lines, self._remark()) if line]

    def _tiles(self) -> list[Tile | str]:
        values = (*self._inputs, self.focus)
        if not self._tangents.has(self.focus) or all(math.prod(x.shape) == 1 for x in values):
            return []
        summary = self.model.numbers.summary
        *before, after = (Tile(summary(Ref("tangent", x)), self._dotted(x)) for x in values)
        return [*before, *["→"] * bool(before), after]

    def workings(self) -> list[Working]:
        return [Working(";  ".join(self.caption()), self._tiles())]

    def render(self) -> dict[str, Any]:
        model, call, remark = self.model, self.call, self._remark()
        if call is None:
            top: Content = tag("h4", "Forward mode by ", tag("code", moved_name(model)))
        else:
            top = (
                tag(
                    "h4", "Forward to ", tag("code", model.name(self.focus, 48)), source.where(call)
                ),
                source.slot(model, call),
                tag("p", self._primal(), class_="adept-applied"),
            )
        html = join(
            top,
            tag("div", map(Equation.html, self._equations()), class_="adept-formulas"),
            parts.tiles(row, model.digits) if (row := self._tiles()) else None,
            note(remark) if remark else None,
        )
        return parts.step_answer(model, None, html, self.focus, self.heading, self.caption())
