"""An op's formula template, filled in with the user's names or with numbers."""

from __future__ import annotations

import re
import string
from collections.abc import Callable

from adept.records.ops import Role
from adept.records.phrases import grouped, outside_brackets
from adept.records.tables import Call, Value
from adept.viz.formatting import wording
from adept.viz.model.view_model import ViewModel

_NAME_WIDTH, _EXPRESSION_WIDTH = 32, 20
# The name is filled in, as it is the user's text. No argument can be called like its field.
_CUSTOM = "what {op name}.backward makes of {grad}"
_TYPOGRAPHY = [
    (r"\*\*2(?![\d.])", "²"),
    (r"\*\*3(?![\d.])", "³"),
    (r"\*\*", "^"),
    (r" \* ", "·"),
    (r"(?<![a-z])-", "−"),
    (r"\bsqrt\(", "√("),
    (r"\bpi\b", "π"),
    (">=", "≥"),
    ("<=", "≤"),
    ("!=", "≠"),
    ("==", "="),
]


def as_factor(text: str) -> str:
    """`text`, in brackets if it is a sum."""
    return f"({text})" if re.search(r" [+−] ", outside_brackets(text)) else text


def gradient_symbol(model: ViewModel, name: str) -> str:
    roots = model.record.roots
    root = model.name(roots[0], 14) if len(roots) == 1 else "L"
    return f"∂{grouped(root)}/∂{grouped(name)}"


class Formulas:
    """The formulas of one call."""

    def __init__(self, model: ViewModel, call: Call) -> None:
        self.model, self.call = model, call
        op = call.op
        self.operands = dict(zip(op.inputs, call.inputs)) | dict(zip(op.outputs, call.outputs))
        self.output = model.flow.shown_output(call)
        self._input_names = {
            model.symbol(v, _NAME_WIDTH) for v in call.inputs if isinstance(v, Value)
        }

    def name(self, value: Value) -> str:
        """In `h = f(h)`, the new h gets a prime."""
        clashes = (
            value in self.call.outputs
            and self.model.symbol(value, _NAME_WIDTH) in self._input_names
        )
        is_expression = "(" in self.model.name(value)
        name = self.model.symbol(value, _EXPRESSION_WIDTH if is_expression else _NAME_WIDTH)
        return f"{grouped(name)}′" if clashes else name

    def template(self, position: int) -> str:
        op = self.call.op
        return _CUSTOM if op.is_a(Role.CUSTOM) else op.formula(position)

    def mentioned(self, position: int) -> list[Value]:
        fields = (field for _, field, _, _ in string.Formatter().parse(self.template(position)))
        found = (self.operands.get(field or "") for field in fields)
        return [value for value in found if isinstance(value, Value)]

    def fill(self, position: int, show: Callable[[Value], str] | None = None) -> str:
        """The formula, with each tensor as its name, or as `show` gives it."""
        parts = list(string.Formatter().parse(self.template(position)))
        text = ""
        for at, (literal, field, _, _) in enumerate(parts):
            for pattern, replacement in _TYPOGRAPHY:
                literal = re.sub(pattern, replacement, literal)
            text += literal
            if field:
                filled = self._field(field, show or self.name)
                after = parts[at + 1][0] if at + 1 < len(parts) else ""
                alone = (len(parts) == 1 and not literal) or (literal[-1:], after[:1]) == ("(", ")")
                text += filled if alone or field in ("grad", "op name") else grouped(filled)
        return text

    def equation(self, position: int) -> str:
        """Such as "∂loss/∂h = ∂loss/∂r × 1 / (2·r)"; "+=" where it is one share of several."""
        value = self.call.inputs[position]
        right = self.fill(position)
        if self.call.op.elementwise:
            lone = re.fullmatch(r"\{\w+\}", self.template(position))
            right = (
                f"{self._field('grad', self.name)} × {grouped(right) if lone else as_factor(right)}"
            )
        sign = "+=" if self.model.flow.expected(value) > 1 else "="
        return f"{gradient_symbol(self.model, self.name(value))} {sign} {right}"

    def _field(self, field: str, show: Callable[[Value], str]) -> str:
        if field == "grad":
            return gradient_symbol(self.model, self.name(self.output))
        if field == "op name":
            return self.call.op.name
        item = (
            self.operands[field]
            if field in self.operands
            else self.call.op.arguments.get(field, field)
        )
        if isinstance(item, Value):
            return show(item)
        return wording.number(item) if type(item) is int or type(item) is float else str(item)
