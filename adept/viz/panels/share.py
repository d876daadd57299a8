"""What one input received in a step, as an equation and as a row of heat maps."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.backend.base import broadcast_axes
from adept.records.phrases import grouped
from adept.records.summary import Summary, matrix_shape
from adept.records.tables import Arrival, Value
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, tag
from adept.viz.model.numbers import Kind, Ref
from adept.viz.panels import parts
from adept.viz.panels.formulas import Formulas, as_factor
from adept.viz.panels.parts import sign, thumbnail

_PRODUCT = re.compile(r"\{(\w+)\}(ᵀ?) @ \{(\w+)\}(ᵀ?)")


class Share:
    def __init__(self, formulas: Formulas, sent: Arrival) -> None:
        self.formulas, self.model, self.call = formulas, formulas.model, formulas.call
        self.position, self.sent_shape = sent.position, sent.shape
        self.value: Value = self.call.inputs[sent.position]
        self.stage = self.model.flow.stage_of(self.call, sent.position) or 0
        self.output = formulas.output
        self.upstream = self.model.numbers.upstream(self.output)
        self.summary = self.model.numbers.summary
        self.offers_slope = self.call.op.elementwise and self.model.can_run(self.call)
        axes = broadcast_axes(self.value.shape, sent.shape)
        self.summed_axes = tuple(axis for axis in axes if sent.shape[axis] != 1)

    def ref(self, kind: Kind, back: int = 0) -> Ref | None:
        return Ref(kind, self.value, self.stage - back) if self.stage > back else None

    def refs(self) -> Iterator[Ref | None]:
        yield from (self.ref("sent"), self.ref("gradient"), self.ref("gradient", back=1))
        if self.offers_slope:
            yield self.ref("local")
            yield self.ref("product") if self.summed_axes else None
        if self.call.op.elementwise or _PRODUCT.fullmatch(self.formulas.template(self.position)):
            yield from (Ref("value", value) for value in self.formulas.mentioned(self.position))

    def equation(self) -> str:
        equation = self.formulas.equation(self.position)
        says_so = "summed" in self.formulas.template(self.position)
        return equation if says_so else equation + self._summed(", summed over ")

    def block(self) -> Markup:
        sent = self.summary(self.ref("sent"))
        maps = self._factors()
        if self.summed_axes:
            if self._has_slope() and not self.model.numbers.is_summary(self.upstream):
                maps += [sign("="), thumbnail(self.summary(self.ref("product")), "product")]
            maps.append(sign(self._summed("→ sum over ") + " →"))
        else:
            maps.append(sign("=" if len(maps) > 1 else "→"))
        maps.append(thumbnail(sent, "contribution"))
        if self.stage > 1:
            maps += [sign("added:"), thumbnail(self.summary(self.ref("gradient")), "grad so far")]
        equation = self.equation()
        return tag(
            "section",
            tag(
                "p",
                equation,
                class_="adept-formula",
                data_inspect=self.model.value_ids[self.value],
            ),
            tag("div", maps, class_="adept-maps"),
            self._example(),
            class_="adept-share",
        )

    def _has_slope(self) -> bool:
        """It cannot be worked out from a summary."""
        if not self.offers_slope:
            return False
        is_known = self.summary(self.ref("local")) is not None
        return is_known or not self.model.numbers.has_summarised_operand(self.call)

    def _factors(self) -> list[Markup]:
        upstream = self.summary(self.upstream)
        if self._has_slope():
            return [
                thumbnail(upstream, "upstream"),
                sign("×"),
                thumbnail(self.summary(self.ref("local")), "local"),
            ]
        product = _PRODUCT.fullmatch(self.formulas.template(self.position))
        if product is None:
            return [thumbnail(upstream, "upstream")]
        factors = []
        for field, mark in (product.group(1, 2), product.group(3, 4)):
            operand = self.formulas.operands.get(field)
            value = operand if isinstance(operand, Value) else None
            summary = upstream if value is None else self.summary(Ref("value", value))
            name = "upstream" if value is None else self.model.symbol(value, 14)
            # A batch of matrices is transposed one by one, which a single picture cannot show.
            flips = (
                bool(mark)
                and summary is not None
                and 2 in (len(summary.shape), len(self.sent_shape))
            )
            caption = f"{grouped(name)}ᵀ" if flips else f"{name}, before ᵀ:" if mark else name
            factors.append(thumbnail(summary, caption, transposed=flips))
        return [factors[0], sign("@"), factors[1]]

    def _example(self) -> Markup | None:
        """One element worked out in numbers: a non-finite one if there is any, else the largest."""
        if not self.call.op.elementwise:
            return None
        product = self.summary(self.ref("product" if self.summed_axes else "sent"))
        mentioned = {
            v: self.summary(Ref("value", v)) for v in self.formulas.mentioned(self.position)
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
        slope = as_factor(self.formulas.fill(self.position, numbers.__getitem__))
        shown = parts.toned(wording.number(result), "accent" if math.isfinite(result) else "bad")
        text = f"at {wording.index(at)}: {wording.number(upstream)} × {slope} = "
        terms = math.prod(self.sent_shape[axis] for axis in self.summed_axes)
        rest = f", one of the {terms:,} terms in its sum" if terms > 1 else None
        return tag("p", text, shown, rest, class_="adept-example")

    def _summed(self, prefix: str) -> str:
        axes = self.summed_axes
        if not axes:
            return ""
        return f"{prefix}{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"


def _signed(value: float) -> str:
    """With the sign of a zero, since it decides the sign of an infinite slope."""
    return "−0" if value == 0 and math.copysign(1, value) < 0 else wording.number(value)


def _elements(summary: Summary) -> Any:
    """All the elements, if the summary is small enough to have them."""
    has_all = summary.size and summary.grid.shape == matrix_shape(summary.shape)
    return summary.grid.reshape(summary.shape) if has_all else None
