"""One backward step, spelled out: upstream × local derivative = contribution."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

from adept.records.folders import code_without_folders
from adept.records.ops import Role
from adept.records.tables import Value
from adept.viz.draw.readings import cells_of, gradient_colour, gradient_reading, listed
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.memory import nbytes
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts, source
from adept.viz.panels.parts import Panel, amount, not_kept, note
from adept.viz.panels.share import Share
from adept.viz.panels.working import Working

_MOST_INPUTS = 8
_SAVED = {
    "kept": "in memory",
    "packed": "packed, unpacked now",
    "offloaded": "offloaded, reloaded now",
    "recomputed": "recomputed now",
}


class StepPanel(Panel):
    def __init__(self, model: ViewModel, number: int) -> None:
        self.model, self.number = model, number
        flow = model.flow
        self.step = flow.steps[number - 1]
        self.call = call = self.step.call
        self.output = flow.shown_output(call)
        self.shares = [Share(model, sent) for sent in self.step.sent[:_MOST_INPUTS]]
        self.uncaptioned = len(self.step.sent) - len(self.shares)
        values = [self.output, *(share.value for share in self.shares)]
        self.is_scalar = all(math.prod(value.shape) == 1 for value in values)
        # The tensor most worth a look: the one whose gradient has the most parts.
        self.focus = (
            max(self.shares, key=lambda share: share.stage).value if self.shares else self.output
        )
        self.summary = model.numbers.summary

    @property
    def heading(self) -> str:
        return f"Back through {self.model.name(self.output, 48)}"

    def refs(self) -> Iterator[Ref]:
        return iter(self._refs)

    @functools.cached_property
    def _refs(self) -> list[Ref]:
        found = [*map(self.model.numbers.upstream, self.call.results)]
        found += [ref for share in self.shares for ref in share.refs()]
        return list(dict.fromkeys(filter(None, found)))

    def render(self) -> dict[str, Any]:
        model, call = self.model, self.call
        error = model.error_at(call)
        op_name = "" if model.name(self.output) == call.op.name else call.op.name
        check = parts.link("Check this step", data_ask=f"check:{self.number}")
        rule = join(
            tag(
                "h4",
                "Back through ",
                tag("code", model.name(self.output, 48)),
                tag("small", op_name),
                source.where(call),
                check if self._can_check() else None,
            ),
            tag("div", class_="adept-reply", role="status"),
            source.slot(model, call),
            note(f"Backward stopped here. {error}", tone="bad") if error else None,
            tag("div", map(self._formula, self.shares), class_="adept-formulas"),
        )
        html = join(
            tag("div", rule, class_="adept-rule"),
            None if self.is_scalar else map(Share.pictures, self.shares),
            self._remarks(),
            self._custom_source(),
        )
        return parts.step_answer(model, self.number, html, self.focus, self.heading, self.caption())

    def caption(self) -> list[str]:
        """The step in plain text, for slides and screen readers."""
        lines = [self.model.error_at(self.call) or ""]
        for share in self.shares:
            line = share.equation.text
            if not self.is_scalar:
                sent = self._reading(share.ref("sent"))
                line += f"; shape {wording.shape(share.value.shape)}, {sent}"
            if share.stage > 1:
                line += f", so far {self._reading(share.ref('gradient'))}"
            lines.append(line)
        return [line for line in lines if line]

    def workings(self) -> list[Working]:
        if self.is_scalar or self.uncaptioned or self.model.error_at(self.call):
            return []
        return [share.working() for share in self.shares]

    def _reading(self, ref: Ref | None) -> str:
        summary, digits = self.summary(ref), self.model.digits
        cells = cells_of(summary, digits)
        return listed(cells) if cells else gradient_reading(summary, digits)

    def _formula(self, share: Share) -> Markup:
        inspect = self.model.value_ids[share.value]
        if not self.is_scalar:
            return share.equation.html(data_inspect=inspect)
        before, so_far = share.ref("gradient", back=1), None
        if self.summary(before):
            now = amount(self.summary(share.ref("gradient")), self.model.digits)
            so_far = tag("small", f"so far {self._reading(before)} → ", now)
        tone = gradient_colour(self.summary(share.ref("sent")))
        return share.equation.html(so_far, data_inspect=inspect, data_tone=tone)

    def _remarks(self) -> Iterator[Markup]:
        model, call = self.model, self.call
        if self.uncaptioned:
            yield note(f"and {wording.counted(self.uncaptioned, 'more input')}")
        served = {sent.position for sent in self.step.sent}
        skipped = [
            v for at, v in enumerate(call.inputs) if isinstance(v, Value) and at not in served
        ]
        for value in skipped[:3] if not model.error_at(call) else ():
            why = "gets no gradient from this op" if value.requires_grad else "needs no gradient"
            if value.requires_grad and call.op.is_a(Role.CUSTOM):
                why = f"gets no gradient: {call.op.name}.backward returns None for it"
            yield tag("p", parts.name_link(model, value), f" {why}", class_="adept-skipped")
        for value in call.results if len(call.results) > 1 else ():
            ref = model.numbers.upstream(value)
            got = self._reading(ref) if ref else "none"
            yield note("Result ", parts.name_link(model, value), f": upstream {got}")
        for change in model.flow.changes.get(self.output, ()):
            yield note(
                f"The hook {change.by} changed the upstream gradient. ",
                parts.name_link(model, self.output, "See before and after"),
                tone="warn",
            )
        operands = (*call.inputs, *call.results)
        saved = [
            (operands[at], data.how) for at, data in self.step.saved.items() if at < len(operands)
        ]
        kept = [
            f"{model.name(value, 20)} ({wording.size_in_bytes(nbytes(value))}, {_SAVED[how]})"
            for value, how in saved[:4]
            if isinstance(value, Value) and (how != "kept" or not self.is_scalar)
        ]
        if kept:
            yield note(f"Saved for this step: {', '.join(kept)}")
        refs = self._refs
        if any(map(model.numbers.is_summary, refs)) or model.numbers.has_summarised_operand(call):
            yield not_kept("Some tensors here have only a summary.", model.record.advice)
        elif any(self.summary(ref) is None for ref in refs):
            yield not_kept("Some numbers were not kept.", model.record.advice)

    def _can_check(self) -> bool:
        """Finite differences need every element."""
        numbers, call = self.model.numbers, self.call
        refs = [*(Ref("value", v) for v in call.tensors()), *map(numbers.upstream, call.results)]
        refs += [share.ref("sent") for share in self.shares]
        return (
            (bool(self.shares) or call.op.is_a(Role.CUSTOM))  # which may wrongly send nothing
            and not self.model.error_at(call)
            and self.model.can_run(call)
            and not any(map(numbers.is_summary, refs))
        )

    def _custom_source(self) -> Markup | None:
        code = self.call.op.code
        return tag("pre", code_without_folders(code), class_="adept-code") if code else None
