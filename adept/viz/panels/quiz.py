"""A step with the question that a quiz asks before it. The page judges the answer by itself."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.backend.base import HostArray, Shape
from adept.diagnosis.by_hand.mistakes import Mistakes, hooks_on
from adept.diagnosis.by_hand.shares import Share, on_host, pushed_back, recorded_share, summed_to
from adept.diagnosis.by_hand.tolerance import largest
from adept.records.data import summary_of
from adept.records.formulas.tree import Gradient, Symbol
from adept.records.phrases import grouped
from adept.records.tables import Arrival, Value
from adept.viz.draw.readings import gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, printable, tag
from adept.viz.formatting.mathml import MathML
from adept.viz.model.expressions import as_text, expression
from adept.viz.panels.chain_rule import StepPanel
from adept.viz.panels.formulas import gradient_of
from adept.viz.panels.parts import note
from adept.viz.scene.quiz import asked_share

# Beyond these, working out each mistake's number would cost more than the pass.
_MOST_SHARES, _MOST_ELEMENTS = 16, 100_000
_MOST_SLACK = 0.05  # of the answer, however much cancels
_ROUNDING = 1e-6


class QuizPanel(StepPanel):
    def render(self) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            return super().render() | {"quiz": self._question()}

    def _question(self) -> dict[str, Any]:
        """A `Question` of extension/src/judging.ts."""
        model, ids = self.model, self.model.value_ids
        asked = asked_share(model.flow, self.number)
        if asked is None:
            return self._nothing_to_ask("This step sends no gradient.")
        arrival, stage = asked
        value: Value = self.call.inputs[arrival.position]
        share = recorded_share(model.record, arrival)
        total = on_host(model.flow.gradient(value, stage))
        if share is None or total is None or not total.size:
            return self._nothing_to_ask("The elements of this step's gradient are not here.")
        index = _telling_element(share.amount)
        gradient = gradient_of(model, value)
        if total.size > 1:
            element = Symbol(f"{grouped(gradient.of.name)}{list(index)}")
            gradient = Gradient(gradient.root, element)
        typeset = tag(
            "span",
            MathML(wording.constant).flowing(gradient),
            role="math",
            aria_label=as_text(gradient),
        )
        when = " after this step"
        if stage < model.flow.final_stage(value) and stage == model.flow.expected(value):
            when += f", before {hooks_on(model.record, value)}"
        prompt = tag("p", "What is ", typeset, f"{when}?", class_="adept-formula")
        return {
            "html": join(self._heading(), self._hooks(), prompt),
            "name": printable(as_text(gradient)),
            # A tensor's card may not show the upstream elements that the answer takes.
            "focus": ids[value if self.is_scalar else self.output],
            "answer": _plain(total[index]),
            "reading": wording.number(float(total[index]), model.digits),
            **self._allowances(share, total, index),
            "mistakes": [
                (_plain(number), printable(story))
                for number, story in self._mistakes(value, arrival, stage, index)
            ],
        }

    def _heading(self) -> Markup:
        name = self.model.name(self.output, 48)
        written = as_text(expression(self.model.name, self.call, self.output))
        is_named = re.fullmatch(r"[\w.]+", name)  # else it goes by its expression already
        return tag(
            "h4", "Back through ", tag("code", f"{name} = {written}" if is_named else written)
        )

    def _hooks(self) -> Iterator[Markup]:
        model = self.model
        for value in self.call.results:
            if changes := model.flow.changes.get(value):
                old, new = (
                    gradient_reading(summary_of(each), model.digits)
                    for each in (changes[0].before, changes[-1].after)
                )
                yield note(
                    f"This step uses the gradient of {model.name(value, 26)} as "
                    f"{hooks_on(model.record, value)} changed it, from {old} to {new}.",
                    tone="warn",
                )

    def _nothing_to_ask(self, why: str) -> dict[str, Any]:
        html = join(self._heading(), note(f"{why} There is nothing to ask: press Show me."))
        return {"html": html, "focus": self.model.value_ids[self.output]}

    def _allowances(self, share: Share, total: HostArray, index: Shape) -> dict[str, float]:
        """For an answer that was worked out from the cards' rounded numbers, and for 0."""
        size, sent = abs(float(total[index])), float(share.amount[index])
        terms = abs(sent) + abs(float(total[index]) - sent)
        is_sum = not self.call.op.elementwise or share.arrival.shape != total.shape
        inner = largest(share.upstream) if is_sum and share.upstream is not None else 0.0
        scale = max(terms, min(largest(total), inner))
        if not math.isfinite(scale + size):
            return {"slack": 0.0, "zero": 0.0}
        rounded = 1.5 * 10.0 ** (1 - min(self.model.digits, 4))
        slack = min(rounded * scale, _MOST_SLACK * size)
        return {"slack": slack, "zero": _ROUNDING * max(terms, inner)}

    def _mistakes(
        self, value: Value, arrival: Arrival, stage: int, index: Shape
    ) -> Iterator[tuple[float, str]]:
        model, record = self.model, self.model.record
        sizes = [math.prod(each.shape) for each in (*self.call.tensors(), *self.call.results)]
        if stage > _MOST_SHARES or max(sizes) > _MOST_ELEMENTS:
            return
        found = [recorded_share(record, each) for each in model.flow.arrivals[value][:stage]]
        shares = [share for share in found if share is not None]
        for gives, story in self._about_hooks(value, shares):
            yield float(gives[index]), story
        for mistake in Mistakes(record, value, shares, lambda each: model.name(each, 26)):
            is_earlier = mistake.arrival.step < arrival.step and mistake.cause.startswith("no_")
            if mistake.gives.shape == value.shape and not is_earlier:
                yield float(mistake.gives[index]), mistake.story
        if (own := on_host(value.data.placed())) is not None:
            yield float(own[index]), f"is the value of {model.name(value, 26)}, not its gradient."

    def _about_hooks(self, value: Value, shares: list[Share]) -> Iterator[tuple[HostArray, str]]:
        record, flow = self.model.record, self.model.flow
        is_hooked = value in flow.changes and len(shares) == flow.expected(value)
        if is_hooked and (after := on_host(flow.changes[value][-1].after.placed())) is not None:
            yield after, f"is right after {hooks_on(record, value)}. What is it before?"
        if self.output not in flow.changes or len(self.call.results) > 1:
            return
        before, total = on_host(flow.changes[self.output][0].before.placed()), np.zeros(value.shape)
        for arrival, amount, _ in shares:
            sent = pushed_back(record, arrival, [before]) if arrival.call is self.call else amount
            if before is None or sent is None or sent.shape not in (arrival.shape, value.shape):
                return
            total = total + summed_to(sent, value.shape)
        yield total, f"uses the upstream gradient from before {hooks_on(record, self.output)}."


def _telling_element(sent: HostArray) -> Shape:
    """Where the step sends most. Off the diagonal if it can be, where a transpose would show."""
    sizes = np.where(np.isfinite(sent), np.abs(sent), 0)
    if sent.ndim == 2 and sent.shape[0] == sent.shape[1]:
        sizes = sizes * np.where(np.eye(len(sent), dtype=bool), _ROUNDING, 1)
    return tuple(map(int, np.unravel_index(sizes.argmax(), sent.shape)))


def _plain(number: Any) -> float | str:
    """JSON has no inf or NaN. These are JavaScript's words for them."""
    if math.isfinite(number):
        return float(number)
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
