"""What one input received in a step, as an equation and as a row of tensors."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, TypeAlias

import numpy as np

from adept.records.formulas.shares import summed_axes
from adept.records.formulas.tree import Apply, Gradient, Number, Symbol, Tree, apply
from adept.records.phrases import grouped
from adept.records.summary import Summary, matrix_shape
from adept.records.tables import Arrival, Value
from adept.viz.draw.readings import has_cells
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, tag
from adept.viz.model.expressions import as_text
from adept.viz.model.numbers import Kind, Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.formulas import Equation, Formulas, reading, tensors_in
from adept.viz.panels.working import Example, Tile, Working

_PRODUCTS = {"@": "@", "outer": "⊗"}

Index: TypeAlias = Sequence[SupportsIndex]


class Share:
    def __init__(self, model: ViewModel, sent: Arrival) -> None:
        assert sent.call is not None
        self.model, self.sent, self.call = model, sent, sent.call
        self.value: Value = self.call.inputs[sent.position]
        self.stage = model.flow.stage_of(self.call, sent.position) or 0
        self.output = model.flow.shown_output(self.call)
        self.upstream = model.numbers.upstream(self.output)
        self.summary, self.digits = model.numbers.summary, model.digits
        self.offers_slope = self.call.op.elementwise and model.can_run(self.call)
        self.summed_axes = summed_axes(sent)
        self._is_scalar = math.prod(self.value.shape) == math.prod(self.output.shape) == 1

    @functools.cached_property
    def formulas(self) -> Formulas:
        return Formulas(self.model, self.sent)

    def ref(self, kind: Kind, back: int = 0) -> Ref | None:
        return Ref(kind, self.value, self.stage - back) if self.stage > back else None

    def _slope(self) -> Ref | None:
        """None if running the op again would tell no more than its formula does."""
        rule = self.formulas.general
        is_plain = isinstance(rule, Number) or (isinstance(rule, Symbol) and rule.value is not None)
        return (
            self.ref("local") if self.offers_slope and not (is_plain and self._is_scalar) else None
        )

    def refs(self) -> Iterator[Ref | None]:
        yield from (self.ref("sent"), self.ref("gradient"), self.ref("gradient", back=1))
        yield self._slope()
        yield self.ref("product") if self.offers_slope and self.summed_axes else None
        yield from self.formulas.refs()
        if self.call.op.elementwise or _matrix_product(self.formulas.general):
            yield from (Ref("value", value) for value in tensors_in(self.formulas.general))

    @functools.cached_property
    def equation(self) -> Equation:
        return self._in_numbers() if self._is_scalar else self.formulas.equation()

    def _in_numbers(self) -> Equation:
        """The formula, then its numbers, then the result."""
        sides: list[Tree] = []
        upstream, slope = self._item(self.upstream), self._item(self._slope())
        if upstream is not None and self.call.op.elementwise:
            items = {v: self._item(Ref("value", v)) for v in tensors_in(self.formulas.rule)}
            worked = self.formulas.slope_with({v: x for v, x in items.items() if x is not None})
            slopes = (worked, None if slope is None else self._reading(slope))
            sides += [apply("*", self._reading(upstream), x) for x in slopes if x is not None]
        sent = self._item(self.ref("sent"))
        return self.formulas.equation(*sides, *([] if sent is None else [self._reading(sent)]))

    def _item(self, ref: Ref | None) -> float | None:
        summary = self.summary(ref)
        return summary.item if summary is not None and summary.size == 1 else None

    def _reading(self, number: float) -> Tree:
        return reading(number, self.digits)

    def working(self) -> Working:
        """The factors, and then what was sent, with one element of that worked out."""
        sent = Tile(self.summary(self.ref("sent")), f"to {self.formulas.symbol(self.value).name}")
        product = None if self._has_slope() else _matrix_product(self.formulas.general)
        row, example = self._as_product(product, sent) if product else self._by_element(sent)
        if self.stage > 1:
            is_flat = isinstance(row[-1], Tile) and row[-1].transposed
            row += ["added:", Tile(self.summary(self.ref("gradient")), "grad so far", is_flat)]
        return Working(self.equation.text, row, example)

    def pictures(self) -> Markup:
        _, row, example = self.working()
        worked = None
        if example is not None:
            result = parts.toned(example.result, "accent" if example.is_finite else "bad")
            worked = tag("p", example.before, result, example.after, class_="adept-example")
        return tag("section", parts.tiles(row, self.digits), worked, class_="adept-share")

    def _has_slope(self) -> bool:
        """It cannot be worked out from a summary."""
        if not self.offers_slope:
            return False
        is_known = self.summary(self.ref("local")) is not None
        return is_known or not self.model.numbers.has_summarised_operand(self.call)

    def _by_element(self, sent: Tile) -> tuple[list[Tile | str], Example | None]:
        at, example = self._example() or (None, None)

        def tile(summary: Summary | None, name: str) -> Tile:
            if at is None or summary is None or not has_cells(summary):
                return Tile(summary, name)
            own = [*map(int, at[len(at) - len(summary.shape) :])]  # as it was broadcast
            marked = int(np.ravel_multi_index(own, summary.shape, mode="clip"))
            return Tile(summary, name, marked=(marked,))

        row: list[Tile | str] = [tile(self.summary(self.upstream), "upstream")]
        if self._has_slope():
            row += ["⊙", tile(self.summary(self.ref("local")), "local")]
            if self.summed_axes and not self.model.numbers.is_summary(self.upstream):
                row += ["=", tile(self.summary(self.ref("product")), "product")]
        return [*row, self._last_sign(len(row) > 1), tile(sent.summary, sent.name)], example

    def _last_sign(self, has_factors: bool) -> str:
        return f"→ sum over {self._axes()} →" if self.summed_axes else "=" if has_factors else "→"

    def _as_product(self, product: Apply, sent: Tile) -> tuple[list[Tile | str], Example | None]:
        left, right = map(self._factor, product.operands)
        sign = _PRODUCTS[product.function]
        if not (left.summary and right.summary and sent.summary):
            return [left, sign, right, self._last_sign(True), sent], None
        ranks = len(left.summary.shape), len(right.summary.shape)
        if product.function == "outer" and ranks == (1, 1) and left.is_small and right.is_small:
            sign, right = "@", right._replace(name=f"{grouped(right.name)}ᵀ", transposed=True)
        elif product.function == "@" and ranks[0] == 1:  # a row, and so is the result
            left, sent = left._replace(transposed=True), sent._replace(transposed=True)
        example = None
        is_plain = sign == "@" and not self.summed_axes and len(self.value.shape) <= 2
        if is_plain and all(each.is_small for each in (left, right, sent)):
            left, right, sent, example = self._one_element(left, right, sent)
        return [left, sign, right, self._last_sign(True), sent], example

    def _factor(self, factor: Tree) -> Tile:
        matrix, summary, name = _untransposed(factor), self.summary(self.upstream), "upstream"
        if isinstance(matrix, Symbol) and matrix.value is not None:
            summary, name = self.summary(Ref("value", matrix.value)), matrix.name
        if matrix is factor:
            return Tile(summary, name)
        # A batch of matrices is transposed one by one, which a single picture cannot show.
        flips = summary is not None and 2 in (len(summary.shape), len(self.sent.shape))
        return Tile(summary, f"{grouped(name)}ᵀ" if flips else f"{name}, before ᵀ:", flips)

    def _one_element(
        self, left: Tile, right: Tile, sent: Tile
    ) -> tuple[Tile, Tile, Tile, Example | None]:
        """A row times a column: for the first element that is not finite, or else not 0."""
        a, b, result = left.grid, right.grid, sent.grid
        if a.shape[1] != len(b) or result.shape != (len(a), b.shape[1]):
            return left, right, sent, None
        at = int(np.where(np.isfinite(result), result != 0, 2).argmax())
        (row, column), (inner, across) = divmod(at, b.shape[1]), b.shape
        terms = [apply("*", *map(self._reading, pair)) for pair in zip(a[row], b[:, column])]
        total = functools.reduce(functools.partial(apply, "+"), terms)
        return (
            left._replace(marked=range(row * inner, (row + 1) * inner)),
            right._replace(marked=range(column, b.size, across)),
            sent._replace(marked=(at,)),
            self._worked(np.unravel_index(at, self.value.shape), total, float(result[row, column])),
        )

    def _worked(self, at: Index, formula: Tree, result: float, after: str = "") -> Example:
        before = f"at {wording.index(at)}: {as_text(formula)} = "
        return Example(before, wording.number(result, self.digits), math.isfinite(result), after)

    def _example(self) -> tuple[Index, Example] | None:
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
            slope = self._reading(local[at])
        terms = math.prod(self.sent.shape[axis] for axis in self.summed_axes)
        after = f", one of the {terms:,} terms in its sum" * (terms > 1)
        formula = apply("*", self._reading(upstream[at]), slope)
        return at, self._worked(at, formula, float(product[at]), after)

    def _elements(self, ref: Ref | None) -> Any:
        """All the elements in the result's shape, if the summary is small enough to have them."""
        summary = self.summary(ref)
        if summary is None or not summary.size or summary.grid.shape != matrix_shape(summary.shape):
            return None
        elements, shape = summary.grid.reshape(summary.shape), self.output.shape
        return elements if elements.shape == shape else np.broadcast_to(elements, shape)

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
