"""The rows of a pass's table, before they have a format."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from adept.records.formulas.notation import differential
from adept.records.formulas.tree import Gradient, Symbol, Text, Tree, apply, rewritten
from adept.records.phrases import grouped
from adept.records.tables import Arrival, Call, Value
from adept.viz.draw.readings import Cells, cells_of, gradient_reading, listed, value_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import printable
from adept.viz.model.expressions import as_text, expression
from adept.viz.model.numbers import Kind, Ref
from adept.viz.model.symbols import short_names
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.formulas import Formulas, root_symbol
from adept.viz.panels.tangent_rule import TangentRule, tangent_of

MOST_ROWS = 500
_NAME_WIDTH = 40
_RAISED = str.maketrans("()0123456789", "⁽⁾⁰¹²³⁴⁵⁶⁷⁸⁹")

# A small tensor's elements; else what its card says, which is empty on a worksheet.
Amount: TypeAlias = Cells | str


class Row(NamedTuple):
    """Such as `v = x × y`, which comes to 10. An input has only its name."""

    left: Tree
    sign: str
    right: Tree | None
    amount: Amount


class Trace(NamedTuple):
    """A column of formulas, and one of their numbers."""

    heading: str
    amounts: str  # the heading over the numbers
    rows: Sequence[Row]
    is_derivative: bool = False


class Tracer:
    """For some of a pass's calls. Gradients that arrive after `step` are left empty."""

    def __init__(self, model: ViewModel, calls: Sequence[Call], step: int | None) -> None:
        self.model, self.calls, self.step, flow = model, calls, step, model.flow
        self.made = made = dict.fromkeys(value for call in calls for value in call.results)
        used = {value for call in calls for value in call.tensors()} or set(model.record.roots)
        self.given = sorted(used - made.keys(), key=self._order_made)
        steps = sorted(flow.step_of[call] for call in calls if call in flow.step_of)
        self.steps = {number: flow.steps[number - 1] for number in steps}
        sent = sum(len(each.sent) for each in self.steps.values())
        if (count := max(len(self.given) + len(made), sent)) > MOST_ROWS:
            raise ValueError(
                f"This table would have {count:,} rows or more, and the limit is {MOST_ROWS}. "
                "Take one part of the model with inside=, or a smaller example."
            )
        self.symbols = self._named([*self.given, *made])
        self.root = root_symbol(model)

    def traces(self) -> list[Trace]:
        numbers, values = self.model.numbers, self.symbols
        stages = {v: range(1, min(self.model.flow.final_stage(v), MOST_ROWS) + 1) for v in values}
        numbers.prefetch(
            itertools.chain(
                (Ref("value", value) for value in values),
                (Ref("gradient", value, stage) for value in values for stage in stages[value]),
            )
        )
        found = [Trace("forward", "value", list(self._forward()))]
        if backward := list(self._backward()):
            found.append(Trace("backward", "so far", backward, is_derivative=True))
        return found

    def tangent_traces(self) -> list[Trace]:
        """Forward mode: each value beside its tangent."""
        kinds: tuple[Kind, ...] = "value", "tangent"
        self.model.numbers.prefetch(Ref(kind, value) for kind in kinds for value in self.symbols)
        tangents = [self._tangent(value) for value in self.symbols]
        return [
            Trace("forward", "value", list(self._forward())),
            Trace("forward mode", "tangent", tangents, is_derivative=True),
        ]

    def _tangent(self, value: Value) -> Row:
        model, call = self.model, self.model.record.makers.get(value)
        assert model.tangents is not None
        left = tangent_of(model, self.symbols[value])
        if not model.tangents.has(value):
            return Row(left, "", None, "none")
        rule = TangentRule(model, call, value) if call and value in self.made else None
        if rule is None or not rule.sent:
            return Row(left, "", None, self.amount(Ref("tangent", value)))
        is_later = self.step is not None and model.call_numbers[rule.call] > self.step
        amount = "" if model.options.blank or is_later else self.amount(Ref("tangent", value))
        formula = rule.chain_rule if model.options.blank else rule.formula
        return Row(left, "=", self.renamed(formula), amount)

    def _order_made(self, value: Value) -> tuple[int, int]:
        return value.tensor.born if value.tensor else -1, self.model.value_ids[value]

    def _named(self, values: Sequence[Value]) -> dict[Value, Symbol]:
        """Tensors of one name are numbered, since a table has no arrows to tell them apart."""
        model = self.model
        short = {} if model.is_lesson else short_names(model.record, self.calls)
        names = [_one_line(short.get(value) or model.name(value, _NAME_WIDTH)) for value in values]
        counts, seen = Counter(names), Counter[str]()
        symbols = {}
        for value, name in zip(values, names):
            seen[name] += 1
            if counts[name] > 1:
                name = grouped(name) + f"({seen[name]})".translate(_RAISED)
            symbols[value] = Symbol(name, value)
        return symbols

    def renamed(self, tree: Tree) -> Tree:
        """With the table's names for its tensors."""

        def rename(node: Tree) -> Tree:
            match node:
                case Symbol(_, Value() as value) if value in self.symbols:
                    return self.symbols[value]
                case Gradient(_, Symbol(_, Value() as value)) if value in self.symbols:
                    return self._gradient(value)
                case Text(text):
                    return Text(printable(text).replace("\n", " ").replace("\r", " "))
            return node

        return rewritten(tree, rename)

    def amount(self, ref: Ref) -> Amount:
        summary, digits = self.model.numbers.summary(ref), self.model.digits
        if cells := cells_of(summary, digits):
            return cells
        text = (value_reading if ref.kind == "value" else gradient_reading)(summary, digits)
        is_scalar = summary is None or summary.size == 1
        return text if is_scalar else f"{wording.shape(ref.value.shape)}: {text}"

    def _forward(self) -> Iterator[Row]:
        model = self.model
        for value in self.given:
            yield Row(self.symbols[value], "", None, self.amount(Ref("value", value)))
        for call in self.calls:
            for value in call.results:
                symbol, amount = self.symbols[value], self.amount(Ref("value", value))
                if model.error_at(call) and not model.has_backward:
                    amount = "failed"
                formula = self.renamed(expression(model.name, call, value, model.digits))
                if as_text(formula) == symbol.name:
                    yield Row(formula, "", None, amount)
                else:
                    yield Row(symbol, "=", formula, amount)

    def _backward(self) -> Iterator[Row]:
        flow = self.model.flow
        for value in self.symbols:
            yield from self._from_outside(value)
        for step in self.steps.values():
            for value in step.call.results:
                yield from self._hooks(value)
            if error := self.model.error_at(step.call):
                yield Row(Text(_one_line(f"Backward stopped here. {error}")), "", None, "")
            for sent in step.sent:
                value, stage = (
                    step.call.inputs[sent.position],
                    flow.stage_of(step.call, sent.position),
                )
                assert stage is not None
                so_far = self._so_far(value, stage)
                yield Row(self._gradient(value), "+=", self._share(sent), so_far)
        for value in self.given:
            yield from self._hooks(value)

    def _from_outside(self, value: Value) -> Iterator[Row]:
        """A seed; or for one part of a model, what the steps outside it had sent by then."""
        arrivals = self.model.flow.arrivals.get(value, ())
        own = (each.step for each in arrivals if each.step in self.steps)
        first = next(own, max(self.steps, default=0) + 1)
        stage = sum(each.step < first for each in arrivals)
        if not stage or not (value in self.made or first in self.steps or not self.steps):
            return
        given = self.amount(Ref("gradient", value, stage))
        text = given if isinstance(given, str) else listed(given)
        source = Text(text if arrivals[stage - 1].call is None else "what came from outside")
        yield Row(self._gradient(value), "=", source, self._so_far(value, stage))

    def _hooks(self, value: Value) -> Iterator[Row]:
        flow = self.model.flow
        if changes := flow.changes.get(value):
            names = _one_line(", ".join(change.by for change in changes))
            so_far = self._so_far(value, flow.final_stage(value))
            yield Row(
                self._gradient(value), "=", Text(f"what the hook {names} makes of it"), so_far
            )

    def _share(self, sent: Arrival) -> Tree:
        model, call = self.model, sent.call
        assert call is not None
        if not model.options.blank:
            return self.renamed(Formulas(model, sent).share())
        # The chain rule alone: the local derivative is part of the exercise.
        operand = differential(self.symbols[call.inputs[sent.position]].name)
        terms = [
            apply(
                "words",
                self._gradient(result),
                Text(f" · ∂{differential(self.symbols[result].name)}/∂{operand}"),
            )
            for result in call.results
            if result in model.flow.arrivals
        ]
        return apply("words", *[x for term in terms for x in (Text(" + "), *term.operands)][1:])

    def _gradient(self, value: Value) -> Gradient:
        root = self.root.value
        return Gradient((root and self.symbols.get(root)) or self.root, self.symbols[value])

    def _so_far(self, value: Value, stage: int) -> Amount:
        is_later = self.step is not None and self.model.flow.step_of_stage(value, stage) > self.step
        if self.model.options.blank or is_later:
            return ""
        return self.amount(Ref("gradient", value, stage))


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
