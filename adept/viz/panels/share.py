"""What one input received in a step, as an equation and as a row of heat maps."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.records.formulas.tree import Apply, Gradient, Symbol, Tree, apply
from adept.records.phrases import grouped
from adept.records.summary import matrix_shape
from adept.records.tables import Arrival
from adept.viz.draw.readings import gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, tag
from adept.viz.model.expressions import as_text
from adept.viz.model.numbers import Kind, Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.formulas import Equation, Formulas, reading, summed_axes, tensors_in
from adept.viz.panels.parts import sign, thumbnail

_PRODUCTS = {"@": "@", "outer": "⊗"}


class Share:
    def __init__(self, model: ViewModel, sent: Arrival) -> None:
        self.formulas = formulas = Formulas(model, sent)
        self.model, self.call, self.value = model, formulas.call, formulas.value
        self.sent_shape = sent.shape
        self.stage = self.model.flow.stage_of(self.call, sent.position) or 0
        self.output = formulas.output
        self.upstream = self.model.numbers.upstream(self.output)
        self.summary = self.model.numbers.summary
        self.offers_slope = self.call.op.elementwise and self.model.can_run(self.call)
        self.summed_axes = summed_axes(sent)

    def ref(self, kind: Kind, back: int = 0) -> Ref | None:
        return Ref(kind, self.value, self.stage - back) if self.stage > back else None

    def refs(self) -> Iterator[Ref | None]:
        yield from (self.ref("sent"), self.ref("gradient"), self.ref("gradient", back=1))
        if self.offers_slope:
            yield self.ref("local")
            yield self.ref("product") if self.summed_axes else None
        yield from self.formulas.refs()
        if self.call.op.elementwise or _matrix_product(self.formulas.general):
            yield from (Ref("value", value) for value in tensors_in(self.formulas.general))

    @functools.cached_property
    def equation(self) -> Equation:
        is_scalar = math.prod(self.value.shape) == math.prod(self.output.shape) == 1
        return self._in_numbers() if is_scalar else self.formulas.equation()

    def _in_numbers(self) -> Equation:
        """The formula, then its numbers, then the result."""
        sides: list[Tree] = []
        upstream, slope = self._item(self.upstream), self._item(self.ref("local"))
        if upstream is not None and self.call.op.elementwise:
            items = {v: self._item(Ref("value", v)) for v in tensors_in(self.formulas.rule)}
            worked = self.formulas.slope_with({v: x for v, x in items.items() if x is not None})
            slopes = (worked, None if slope is None else reading(slope))
            sides += [apply("*", reading(upstream), each) for each in slopes if each is not None]
        sent = self._item(self.ref("sent"))
        return self.formulas.equation(*sides, *([] if sent is None else [reading(sent)]))

    def _item(self, ref: Ref | None) -> float | None:
        is_offered = ref is not None and (ref.kind != "local" or self.offers_slope)
        summary = self.summary(ref) if is_offered else None
        return summary.item if summary is not None and summary.size == 1 else None

    def so_far(self) -> str:
        return gradient_reading(self.summary(self.ref("gradient")))

    def pictures(self) -> Markup:
        sent = self.summary(self.ref("sent"))
        maps = self._factors()
        if self.summed_axes:
            if self._has_slope() and not self.model.numbers.is_summary(self.upstream):
                maps += [sign("="), thumbnail(self.summary(self.ref("product")), "product")]
            maps.append(sign(f"→ sum over {self._axes()} →"))
        else:
            maps.append(sign("=" if len(maps) > 1 else "→"))
        maps.append(thumbnail(sent, f"to {self.formulas.symbol(self.value).name}"))
        if self.stage > 1:
            maps += [sign("added:"), thumbnail(self.summary(self.ref("gradient")), "grad so far")]
        return tag(
            "section",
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
                sign("⊙"),
                thumbnail(self.summary(self.ref("local")), "local"),
            ]
        product = _matrix_product(self.formulas.general)
        if product is None:
            return [thumbnail(upstream, "upstream")]
        factors = []
        for factor in product.operands:
            is_transposed, matrix = isinstance(factor, Apply), _untransposed(factor)
            summary, name = upstream, "upstream"
            if isinstance(matrix, Symbol) and matrix.value is not None:
                summary, name = self.summary(Ref("value", matrix.value)), matrix.name
            # A batch of matrices is transposed one by one, which a single picture cannot show.
            flips = (
                is_transposed
                and summary is not None
                and 2 in (len(summary.shape), len(self.sent_shape))
            )
            if is_transposed:
                name = f"{grouped(name)}ᵀ" if flips else f"{name}, before ᵀ:"
            factors.append(thumbnail(summary, name, transposed=flips))
        return [factors[0], sign(_PRODUCTS[product.function]), factors[1]]

    def _example(self) -> Markup | None:
        """One element worked out in numbers: a non-finite one if there is any, else the largest."""
        if not self.call.op.elementwise:
            return None
        product = self._elements(self.ref("product" if self.summed_axes else "sent"))
        upstream = self._elements(self.upstream)
        if product is None or upstream is None or not self.output.shape:
            return None
        rank = np.where(np.isfinite(product), np.abs(product), np.inf)
        at = np.unravel_index(rank.argmax(), rank.shape)
        arrays = {v: self._elements(Ref("value", v)) for v in tensors_in(self.formulas.rule)}
        slope = self.formulas.slope_with({v: x[at] for v, x in arrays.items() if x is not None})
        if slope is None:
            local = self._elements(self.ref("local")) if self.offers_slope else None
            if local is None:
                return None
            slope = reading(local[at])
        result = float(product[at])
        shown = parts.toned(wording.number(result), "accent" if math.isfinite(result) else "bad")
        text = f"at {wording.index(at)}: {as_text(apply('*', reading(upstream[at]), slope))} = "
        terms = math.prod(self.sent_shape[axis] for axis in self.summed_axes)
        rest = f", one of the {terms:,} terms in its sum" if terms > 1 else None
        return tag("p", text, shown, rest, class_="adept-example")

    def _elements(self, ref: Ref | None) -> Any:
        """All the elements in the result's shape, if the summary is small enough to have them."""
        summary = self.summary(ref)
        if summary is None or not summary.size or summary.grid.shape != matrix_shape(summary.shape):
            return None
        return np.broadcast_to(summary.grid.reshape(summary.shape), self.output.shape)

    def _axes(self) -> str:
        return as_text(apply("axes", *map(reading, self.summed_axes)))


def _untransposed(tree: Tree) -> Tree:
    match tree:
        case Apply("T", (matrix,)):
            return matrix
    return tree


def _matrix_product(rule: Tree) -> Apply | None:
    """The rule, if it is one product of two tensors, which can be drawn."""
    match rule:
        # Summed over a batch, `aᵀ @ b` is the same product of the batch's stacked rows.
        case Apply("sum", (Apply("@", (Apply("T", _), _)) as product, _)):
            return _matrix_product(product)
        case Apply(function, (_, _) as factors) if function in _PRODUCTS:
            if all(isinstance(_untransposed(each), Symbol | Gradient) for each in factors):
                return rule
    return None
