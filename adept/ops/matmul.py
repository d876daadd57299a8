"""The matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Matmul(Op):
    """A vector counts as one row on the left, and as one column on the right."""

    promotion = Promotion.SAME

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.matmul(a, b)

    @derivative("{grad} @ {b}ᵀ")
    def grad_a(self, grad: Tensor, b: Tensor, a_shape: Shape) -> Tensor:
        if b.ndim == 1:
            return grad.unsqueeze(-1) * b
        if len(a_shape) == 1:
            return (b @ grad.unsqueeze(-1)).squeeze(-1)
        return grad @ b.mT

    @derivative("{a}ᵀ @ {grad}")
    def grad_b(self, grad: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
        if a.ndim == 1:
            return a * grad if len(b_shape) == 1 else a.unsqueeze(-1) * grad.unsqueeze(-2)
        if len(b_shape) == 1:
            return (grad.unsqueeze(-2) @ a).squeeze(-2)
        return a.mT @ grad

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        own, other = len(shapes[position]), len(shapes[1 - position])
        if own == other == 1:
            return ("{grad} * {b}", "{grad} * {a}")[position]
        if other == 1:
            return ("outer({grad}, {b})", "outer({a}, {grad})")[position]
        if own == 1:
            return ("{b} @ {grad}", "{grad} @ {a}")[position]
        return super().formula(position, shapes)

    def explain_shapes(self, *shapes: Shape) -> str:
        a, b = shapes
        if not a or not b:
            return "both need at least one dimension. Use * to scale by a number"
        rows = b[0] if len(b) == 1 else b[-2]
        if a[-1] != rows:
            return f"the first has {a[-1]} columns but the second has {rows} rows"
        return "the dimensions before the last two do not broadcast"
