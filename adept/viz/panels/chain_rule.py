"""One backward step, spelled out: upstream × local derivative = contribution."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from adept.autograd.function_op import FunctionOp
from adept.backend.base import Shape
from adept.graph.gradients import broadcast_axes
from adept.graph.values import Value
from adept.viz.draw.readings import gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.memory import how_saved, nbytes
from adept.viz.model.numbers import Ref
from adept.viz.model.subject import Subject
from adept.viz.model.summary import Summary, matrix_shape
from adept.viz.panels import parts
from adept.viz.panels.formulas import Formulas, as_factor, gradient_symbol
from adept.viz.panels.parts import Panel, amount, note, row, sign, thumbnail

_MOST_INPUTS = 8
_PRODUCT = re.compile(r"\{(\w+)\}(ᵀ?) @ \{(\w+)\}(ᵀ?)")
_SAVED = {
    "kept": "kept",
    "packed": "packed, unpacked now",
    "offloaded": "offloaded, reloaded now",
    "recomputed": "recomputed now",
}


class Share(NamedTuple):
    """What one input received."""

    position: int
    value: Value
    stage: int
    shape: Shape  # before the sum over broadcast axes

    def ref(self, kind: Any, back: int = 0) -> Ref | None:
        return Ref(kind, self.value, self.stage - back) if self.stage > back else None

    @property
    def summed_axes(self) -> tuple[int, ...]:
        axes = broadcast_axes(self.value.shape, self.shape)
        return tuple(axis for axis in axes if self.shape[axis] != 1)


class StartPanel(Panel):
    """Step 0: only the seed is set."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.roots = subject.snapshot.roots[:_MOST_INPUTS]
        self.focus = self.roots[0]

    def refs(self) -> Iterator[Ref]:
        return (Ref("gradient", root, 1) for root in self.roots)

    def caption(self) -> list[str]:
        names = (self.subject.name(root, 26) for root in self.roots)
        summaries = map(self.subject.numbers.summary, self.refs())
        return [
            f"{gradient_symbol(self.subject, name)} = {gradient_reading(seed)}"
            for name, seed in zip(names, summaries)
        ]

    @property
    def heading(self) -> str:
        return f"Start at {', '.join(self.subject.name(root, 40) for root in self.roots)}"

    def render(self) -> dict[str, Any]:
        subject, root = self.subject, self.roots[0]
        maker = subject.snapshot.makers.get(root)
        seed = subject.numbers.summary(Ref("gradient", root, 1))
        html = join(
            tag("h4", "Start at ", tag("code", self.heading.removeprefix("Start at "))),
            parts.source_line(subject, maker) if maker else None,
            (tag("p", line, class_="adept-formula") for line in self.caption()),
            tag("div", thumbnail(seed, "seed"), class_="adept-maps")
            if math.prod(root.shape) > 1
            else None,
            note(
                "Backward begins with this gradient. Each step passes it back through one op: "
                "press Step, or the right arrow key."
                if subject.flow.steps
                else "This tensor is a leaf, so there are no ops to go back through."
            ),
        )
        return _answer(subject, 0, html, root, self.heading, self.caption())


class StepPanel(Panel):
    def __init__(self, subject: Subject, number: int) -> None:
        self.subject, self.number = subject, number
        flow = subject.flow
        self.step = flow.steps[number - 1]
        self.call = call = self.step.call
        self.formulas = Formulas(subject, call)
        self.output = self.formulas.output
        self.shares = [
            Share(
                sent.position,
                call.inputs[sent.position],
                flow.stage_of(call, sent.position) or 0,
                sent.shape,
            )
            for sent in self.step.sent[:_MOST_INPUTS]
        ]
        values = [self.output, *(share.value for share in self.shares)]
        self.is_scalar = all(math.prod(value.shape) == 1 for value in values)
        # The tensor most worth a look: the one whose gradient has the most parts.
        self.focus = (
            max(self.shares, key=lambda share: share.stage).value if self.shares else self.output
        )
        self.summary = subject.numbers.summary
        self.upstream = subject.numbers.upstream(self.output)

    @property
    def heading(self) -> str:
        return f"Back through {self.subject.name(self.output, 48)}"

    def refs(self) -> Iterator[Ref | None]:
        yield from map(self.subject.numbers.upstream, self.call.results)
        for share in self.shares:
            yield from (share.ref("sent"), share.ref("gradient"), share.ref("gradient", back=1))
            if self.call.op.elementwise:
                yield share.ref("local")
                yield share.ref("product") if share.summed_axes else None
            if self.call.op.elementwise or _PRODUCT.fullmatch(
                self.formulas.template(share.position)
            ):
                yield from (Ref("value", v) for v in self.formulas.mentioned(share.position))

    def render(self) -> dict[str, Any]:
        subject, call = self.subject, self.call
        error = subject.error_at(call)
        op_name = "" if subject.name(self.output) == call.op.name else call.op.name
        check = parts.link("Check this step", data_ask=f"check:{self.number}")
        html = join(
            tag(
                "h4",
                "Back through ",
                tag("code", subject.name(self.output, 48)),
                tag("small", op_name),
                check if self.shares else None,
            ),
            parts.source_line(subject, call),
            tag("div", class_="adept-reply", role="status"),
            note(f"Backward stopped here. {error}", tone="bad") if error else None,
            self._scalar_table()
            if self.is_scalar and self.shares
            else map(self._tensor_block, self.shares),
            self._remarks(),
            self._custom_source(),
        )
        return _answer(subject, self.number, html, self.focus, self.heading, self.caption())

    def caption(self) -> list[str]:
        """The step in plain text, for slides and screen readers."""
        lines = [self.subject.error_at(self.call) or ""]
        for share in self.shares:
            line = self._equation(share)
            sent = gradient_reading(self.summary(share.ref("sent")))
            if not self.is_scalar:
                line += f" ({wording.shape(share.value.shape)}, {sent})"
            elif self.call.op.elementwise:
                upstream, slope = (
                    gradient_reading(self.summary(r)) for r in (self.upstream, share.ref("local"))
                )
                line += f" = {upstream} × {slope} = {sent}"
            else:
                line += f" = {sent}"
            if share.stage > 1:
                line += f", so far {gradient_reading(self.summary(share.ref('gradient')))}"
            lines.append(line)
        return [line for line in lines if line]

    def _equation(self, share: Share) -> str:
        equation = self.formulas.equation(share.position)
        says_so = "summed" in self.formulas.template(share.position)
        return equation if says_so else equation + _summed(share, ", summed over ")

    def _scalar_table(self) -> Markup:
        upstream, rows = gradient_reading(self.summary(self.upstream)), []
        for share in self.shares:
            formula = self.formulas.fill(share.position)
            if self.call.op.elementwise:
                slope = gradient_reading(self.summary(share.ref("local")))
                middle = ["×", formula if formula == slope else f"{formula} = {slope}", "="]
            else:
                middle = ["→", formula, "="]
            before = self.summary(share.ref("gradient", back=1))
            so_far = join(
                f"{gradient_reading(before)} → " if before else None,
                amount(self.summary(share.ref("gradient"))),
            )
            name = parts.name_link(self.subject, share.value)
            rows.append(
                row(name, upstream, *middle, amount(self.summary(share.ref("sent"))), so_far)
            )
        how = "local derivative" if self.call.op.elementwise else "rule"
        return parts.table(
            ["to", "upstream", "", how, "", "contribution", "grad so far"], rows, "chain"
        )

    def _tensor_block(self, share: Share) -> Markup:
        sent = self.summary(share.ref("sent"))
        maps = self._factors(share)
        if share.summed_axes:
            if self.call.op.elementwise:
                maps += [sign("="), thumbnail(self.summary(share.ref("product")), "product")]
            maps.append(sign(_summed(share, "→ sum over ") + " →"))
        else:
            maps.append(sign("=" if len(maps) > 1 else "→"))
        maps.append(thumbnail(sent, "contribution"))
        if share.stage > 1:
            maps += [sign("added:"), thumbnail(self.summary(share.ref("gradient")), "grad so far")]
        equation = self._equation(share)
        return tag(
            "section",
            tag(
                "p",
                equation,
                class_="adept-formula",
                data_inspect=self.subject.value_ids[share.value],
            ),
            tag("div", maps, class_="adept-maps"),
            self._example(share),
            class_="adept-share",
        )

    def _factors(self, share: Share) -> list[Markup]:
        upstream = self.summary(self.upstream)
        if self.call.op.elementwise:
            return [
                thumbnail(upstream, "upstream"),
                sign("×"),
                thumbnail(self.summary(share.ref("local")), "local"),
            ]
        product = _PRODUCT.fullmatch(self.formulas.template(share.position))
        if product is None:
            return [thumbnail(upstream, "upstream")]
        factors = []
        for field, mark in (product.group(1, 2), product.group(3, 4)):
            value = self.formulas.operands.get(field)
            summary = upstream if value is None else self.summary(Ref("value", value))
            name = "upstream" if value is None else self.subject.symbol(value, 14)
            # A batch of matrices is transposed one by one, which a single picture cannot show.
            flips = (
                bool(mark) and summary is not None and 2 in (len(summary.shape), len(share.shape))
            )
            caption = name + mark if flips or not mark else f"{name}, before ᵀ:"
            factors.append(thumbnail(summary, caption, transposed=flips))
        return [factors[0], sign("@"), factors[1]]

    def _example(self, share: Share) -> Markup | None:
        """One element worked out in numbers: a non-finite one if there is any, else the largest."""
        if not self.call.op.elementwise:
            return None
        product = self.summary(share.ref("product" if share.summed_axes else "sent"))
        mentioned = {
            v: self.summary(Ref("value", v)) for v in self.formulas.mentioned(share.position)
        }
        needed = [product, self.summary(self.upstream), *mentioned.values()]
        exact = [_elements(summary) for summary in needed if summary is not None]
        if len(exact) < len(needed) or any(each is None for each in exact) or not self.output.shape:
            return None
        arrays = [np.broadcast_to(each, self.output.shape) for each in exact if each is not None]
        rank = np.where(np.isfinite(arrays[0]), np.abs(arrays[0]), np.inf)
        at = np.unravel_index(rank.argmax(), rank.shape)
        result, upstream, *operands = (float(array[at]) for array in arrays)
        numbers = dict(zip(mentioned, map(_signed, operands)))
        slope = as_factor(self.formulas.fill(share.position, numbers.__getitem__))
        shown = parts.toned(wording.number(result), "accent" if math.isfinite(result) else "bad")
        text = f"at {wording.index(at)}: {wording.number(upstream)} × {slope} = "
        terms = math.prod(share.shape[axis] for axis in share.summed_axes)
        rest = f", one of the {terms:,} terms in its sum" if terms > 1 else None
        return tag("p", text, shown, rest, class_="adept-example")

    def _remarks(self) -> Iterator[Markup]:
        subject, call = self.subject, self.call
        if len(self.step.sent) > len(self.shares):
            yield note(
                f"and {wording.counted(len(self.step.sent) - len(self.shares), 'more input')}"
            )
        served = {sent.position for sent in self.step.sent}
        skipped = [
            v for at, v in enumerate(call.inputs) if isinstance(v, Value) and at not in served
        ]
        for value in skipped[:3] if not subject.error_at(call) else ():
            why = "gets no gradient from this op" if value.requires_grad else "needs no gradient"
            yield tag("p", parts.name_link(subject, value), f" {why}", class_="adept-skipped")
        for value in call.results if len(call.results) > 1 else ():
            ref = subject.numbers.upstream(value)
            got = gradient_reading(self.summary(ref)) if ref else "none"
            yield note("Result ", parts.name_link(subject, value), f": upstream {got}")
        for change in subject.flow.changes.get(self.output, ()):
            yield note(
                f"The hook {change.by} changed the upstream gradient. ",
                parts.name_link(subject, self.output, "See before and after"),
                tone="warn",
            )
        operands = (*call.inputs, *call.results)
        saved = [
            (operands[at], how_saved(held))
            for at, held in self.step.saved.items()
            if at < len(operands)
        ]
        listed = [
            f"{subject.name(value, 20)} ({wording.size_in_bytes(nbytes(value))}, {_SAVED[how]})"
            for value, how in saved[:4]
            if isinstance(value, Value) and (how != "kept" or not self.is_scalar)
        ]
        if listed:
            yield note(f"Saved for this step: {', '.join(listed)}")
        if any(self.summary(ref) is None for ref in self.refs() if ref is not None):
            yield note(f"Some numbers were not kept. {subject.snapshot.advice}")

    def _custom_source(self) -> Markup | None:
        op = self.call.op
        source = op.backward_source() if isinstance(op, FunctionOp) else ""
        return tag("pre", source, class_="adept-code") if source else None


def _signed(value: float) -> str:
    """With the sign of a zero, since it decides the sign of an infinite slope."""
    return "−0" if value == 0 and math.copysign(1, value) < 0 else wording.number(value)


def _summed(share: Share, prefix: str) -> str:
    axes = share.summed_axes
    if not axes:
        return ""
    return f"{prefix}{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"


def _elements(summary: Summary) -> Any:
    """All the elements, if the summary is small enough to have them."""
    has_all = summary.size and summary.grid.shape == matrix_shape(summary.shape)
    return summary.grid.reshape(summary.shape) if has_all else None


def _answer(
    subject: Subject, step: int, html: Markup, focus: Value, heading: str, caption: list[str]
) -> dict[str, Any]:
    return {
        "html": html,
        "focus": subject.value_ids[focus],
        "memory": parts.memory_line(subject, step),
        "spoken": ". ".join([heading, *caption]),
    }
