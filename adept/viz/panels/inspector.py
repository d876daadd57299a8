"""One tensor: what it is, and where its gradient came from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from adept.records.data import summary_of
from adept.records.flow import Flow
from adept.records.tables import Value
from adept.viz.draw.readings import gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.model.expressions import as_text
from adept.viz.model.memory import nbytes
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.difference import side_by_side
from adept.viz.panels.formulas import gradient_of
from adept.viz.panels.parts import Panel, amount, link, not_kept, note, row, sign, thumbnail
from adept.viz.panels.prior import prior_rows
from adept.viz.scene.quiz import shown_from

_MOST_ROWS = 12


class InspectorPanel(Panel):
    def __init__(self, model: ViewModel, value: Value) -> None:
        self.model, self.value, self.flow = model, value, model.flow
        self.arrivals = self.flow.arrivals.get(value, [])
        count = len(self.arrivals)
        # Of very many arrivals, the table lists the first and the last few.
        ends = _MOST_ROWS // 2
        stages = range(1, count + 1)
        self.listed = sorted({*stages[:ends], *stages[-ends:]})
        self.stages = sorted({*self.listed, self.flow.final_stage(value)} - {0})

    def refs(self) -> Iterator[Ref]:
        yield Ref("value", self.value)
        yield from (Ref("sent", self.value, stage) for stage in self.listed)
        yield from (Ref("gradient", self.value, stage) for stage in self.stages)

    def render(self) -> dict[str, Any]:
        value, flow = self.value, self.flow
        start = shown_from if self.model.options.quiz else Flow.step_of_stage
        changes = {0: 0} | {start(flow, value, stage): stage for stage in self.stages}
        arrivals: list[float] = [arrival.step for arrival in self.arrivals]
        if value in flow.changes:
            arrivals.append(start(flow, value, flow.final_stage(value)))
        compared, own = self.model.differences, self._own_value()
        return {
            "header": self._header(),
            "shape": value.shape,
            "scalar": math.prod(value.shape) == 1,
            "stageSteps": arrivals,  # stage n begins at the nth of these steps
            "origin": [*zip(changes, (join(own, x) for x in self._origins(changes.values())))],
            "forward": {"origin": self._made_by(own), "gradient": self._no_gradient_yet()},
            **(
                {"difference": side_by_side(compared, value, self.model.digits)} if compared else {}
            ),
        }

    def _header(self) -> Markup:
        model, value = self.model, self.value
        facts = [
            model.role(value),
            value.dtype.name,
            wording.shape(value.shape),
            value.device.label,
        ]
        if value.shape:
            facts.append(wording.size_in_bytes(nbytes(value)))
        maker = model.record.makers.get(value)
        if maker is not None and maker.scope.path:
            facts.insert(1, f"in {wording.place(maker.scope.path)}")
        step = self.flow.step_of.get(maker) if maker else None
        if step is None and self.arrivals:
            step = self.arrivals[-1].step
        run = None if step is None else link("Run to here", data_goto=step)
        return tag(
            "h4",
            tag("code", model.name(value, 40), title=model.name(value)),
            tag("small", " · ".join(facts), title=" · ".join(facts)),
            run,
        )

    def _own_value(self) -> Markup | None:
        numbers, ref = self.model.numbers, Ref("value", self.value)
        own = numbers.summary(ref)
        if own is None:
            return not_kept("Its value was not kept.", self.model.record.advice)
        if numbers.is_summary(ref):
            return note("Only a summary of its value was kept.")
        if own.size != 1:
            return None
        digits = wording.number(own.item, max(7, self.model.digits), whole=own.whole_numbers)
        return tag("p", tag("span", "value "), digits, class_="adept-own")

    def _tangent(self) -> Markup | None:
        if not (self.model.tangents and self.model.tangents.has(self.value)):
            return None
        tangent = self.model.numbers.summary(Ref("tangent", self.value))
        if math.prod(self.value.shape) != 1:
            return tag("div", thumbnail(tangent, "tangent", self.model.digits), class_="adept-maps")
        return tag(
            "p",
            tag("span", "tangent "),
            gradient_reading(tangent, max(7, self.model.digits)),
            class_="adept-own",
        )

    def _made_by(self, own: Markup | None) -> Markup:
        """Where the value comes from, which is what matters while going forward."""
        model, own = self.model, join(own, self._tangent())
        maker = model.record.makers.get(self.value)
        if maker is None or maker not in model.record.positions:
            return join(own, note("It is given: no op of this pass makes it."))
        operands = list(dict.fromkeys(maker.tensors()))
        rows = [
            row(parts.name_link(model, each), wording.shape(each.shape))
            for each in operands[:_MOST_ROWS]
        ]
        if len(operands) > _MOST_ROWS:
            rows.append(row(f"{len(operands) - _MOST_ROWS:,} more", "", kind="future"))
        number = model.record.positions[maker] + 1
        step = link(f"step {number:,}", data_goto=number)
        return join(
            own,
            note(f"It is made by {maker.op.name}, at ", step, "."),
            parts.table(["from", "shape"], rows, "operands") if rows else None,
        )

    def _no_gradient_yet(self) -> Markup:
        if not self.arrivals:
            return note(self._why_none())
        return note("It has no gradient yet. Switch to the backward pass to see it arrive.")

    def _origins(self, stages: Iterable[int]) -> Iterator[Content]:
        """Where its gradient has come from, at each of these stages."""
        model, value, count = self.model, self.value, len(self.arrivals)
        if not count:
            yield from (note(self._why_none()) for _ in stages)
            return
        name, both_ways = as_text(gradient_of(model, value)), list(map(self._rows, self.listed))
        for stage in stages:
            rows = []
            for before, at, (pending, come) in zip([0, *self.listed], self.listed, both_ways):
                if at - before > 1:
                    rows.append(row(f"{at - before - 1:,} more", "", "", kind="future"))
                rows.append(come if at <= stage else pending)
            total, after = "pending", " after hooks" * (stage > count)
            if stage:
                total = amount(model.numbers.summary(Ref("gradient", value, stage)), model.digits)
                after = f" after {stage} of {count}" if stage < count else after
            rows.append(row(name + after, "", total, kind="total"))
            rows += prior_rows(model, value, is_complete=stage == self.flow.final_stage(value))
            table = parts.table(["gradient comes from", "step", "amount"], rows, "origin")
            yield (table, self._hooks()) if stage > count else table

    def _rows(self, stage: int) -> tuple[Markup, Markup]:
        """The row of an arrival: before it has come, and afterwards."""
        model, arrival, sender = self.model, self.arrivals[stage - 1], "the seed"
        if arrival.call is not None:
            sender = model.record.names.statement(self.flow.shown_output(arrival.call))
        source = tag("span", sender, title=sender), link(str(arrival.step), data_goto=arrival.step)
        got = gradient_reading(model.numbers.summary(Ref("sent", self.value, stage)), model.digits)
        return row(*source, "pending", kind="future"), row(*source, got)

    def _why_none(self) -> str:
        if not self.model.has_backward:
            return "There is no backward pass in this view."
        if self.value.requires_grad:
            if self.model.failure:
                return "Backward stopped before any gradient came here."
            return "It requires grad, but no gradient comes here: every path to it is cut."
        return "It does not require grad, so no gradient is computed for it."

    def _hooks(self) -> Iterator[Markup]:
        for change in self.flow.changes[self.value]:
            before, after = map(summary_of, (change.before, change.after))
            old, new = (gradient_reading(each, self.model.digits) for each in (before, after))
            yield note(f"The hook {change.by} changed it from {old} to {new}.", tone="warn")
            if math.prod(self.value.shape) > 1:
                yield tag(
                    "div",
                    thumbnail(before, "before", self.model.digits),
                    sign("→"),
                    thumbnail(after, "after", self.model.digits),
                    class_="adept-maps",
                )
