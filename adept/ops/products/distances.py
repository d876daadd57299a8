"""Distances between all pairs of points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, filled
from adept.ops.dimensions import total_of_products
from adept.ops.half import narrow, wide
from adept.ops.reductions.spread import Norm, norm_formula, ratio_or_zero

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Cdist(Op):
    promotion = Promotion.SAME_FLOAT
    p: float
    by_matmul: bool  # for p = 2: quicker and smaller, but it rounds more for points that are close

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        if not self.by_matmul:
            differences = a[..., :, None, :] - b[..., None, :, :]
            return Norm((differences.ndim - 1,), False, self.p).forward(xp, differences)
        left, right = wide(a), wide(b)
        squares = xp.matmul(-2 * left, right.swapaxes(-1, -2))
        squares += total_of_products(xp, left, left, (a.ndim - 1,))
        squares += total_of_products(xp, right, right, (b.ndim - 1,)).swapaxes(-1, -2)
        return narrow(xp.sqrt(xp.maximum(squares, 0)), a)

    def _pull(self, grad: Tensor, own: Tensor, other: Tensor, out: Tensor) -> Tensor:
        """The gradient of the points `own`, which have a row each in `grad` and `out`."""
        if self.by_matmul:
            weights = ratio_or_zero(grad, out)
            return weights.sum(-1, keepdim=True) * own - weights @ other.to(weights.dtype)
        differences = own.unsqueeze(-2) - other.unsqueeze(-3)
        return Norm((differences.ndim - 1,), False, self.p).grad_x(grad, differences, out).sum(-2)

    def grad_a(self, grad: Tensor, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        return self._pull(grad, a, b, out)

    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor, out: Tensor) -> Tensor:
        return self._pull(grad.mT, b, a, out.mT)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        over, own, other = (("j", "{a}[i]", "{b}[j]"), ("i", "{b}[j]", "{a}[i]"))[position]
        pair = {name: f"{{{name}}}['i, j']" for name in ("grad", "out")}
        term = filled(norm_formula(self.p), x=f"({own} - {other})", dims=(-1,), **pair)
        return f"sum({term}, {over})"

    def explain_shapes(self, *shapes: Shape) -> str:
        return "the dimensions before the last two do not broadcast"
