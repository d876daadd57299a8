"""How far elements lie from their mean, or from zero: variances and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Promotion, derivative
from adept.ops.dimensions import total, total_of_products
from adept.ops.half import narrow, wide, wide_tensor
from adept.ops.reductions.sums import Reduction

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Spread(Reduction):
    promotion = Promotion.SAME_FLOAT
    correction: float

    def freedom(self, shape: Shape) -> float:
        return max(self.count(shape) - self.correction, 0)

    def variance(self, xp: ArrayModule, x: Array) -> Array:
        # Measured from the first element, equal elements give exactly 0 however their mean rounds.
        first = x[tuple(slice(1 if dim in self.dims else None) for dim in range(x.ndim))]
        centered = wide(x) - wide(first)
        centered -= total(xp, centered, self.dims) / self.count(x.shape)
        squares = total_of_products(xp, centered, centered, self.dims, self.keepdim)
        return squares / self.freedom(x.shape)

    def centered(self, x: Tensor) -> Tensor:
        x = wide_tensor(x)
        return x - x.mean(self.dims, keepdim=True)


class Var(Spread):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return narrow(self.variance(xp, x), x)

    @derivative("{grad} * 2 * ({x} - mean({x})) / (n - {correction})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        scale = 2 * wide_tensor(grad) / self.freedom(x.shape)
        return self.aligned(scale, x.shape) * self.centered(x)


class Std(Spread):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return narrow(xp.sqrt(self.variance(xp, x)), x)

    @derivative("{grad} * ({x} - mean({x})) / ((n - {correction}) * {out}), or 0 where {out} is 0")
    def grad_x(self, grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
        scale = ratio_or_zero(grad, out) / self.freedom(x.shape)
        return self.aligned(scale, x.shape) * self.centered(x)


def ratio_or_zero(top: Tensor, bottom: Tensor) -> Tensor:
    """`top / bottom`, but 0 where `bottom` is: the gradient chosen for the tip of a cone."""
    zero = bottom == 0
    return (wide_tensor(top) / wide_tensor(bottom).masked_fill(zero, 1)).masked_fill(zero, 0)


class Norm(Reduction):
    promotion = Promotion.SAME_FLOAT
    p: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        p, dims, keepdim, values = self.p, self.dims, self.keepdim, wide(x)
        if p == 2:
            out = xp.sqrt(total_of_products(xp, values, values, dims, keepdim))
        elif p == 0:
            out = (values != 0).sum(axis=dims, keepdims=keepdim, dtype=values.dtype)
        elif p == math.inf:
            out = xp.abs(values).max(axis=dims, keepdims=keepdim)
        elif p == -math.inf:
            out = xp.abs(values).min(axis=dims, keepdims=keepdim)
        else:
            out = total(xp, xp.abs(values) ** p, dims, keepdim) ** (1 / p)
        return narrow(out, x)

    @derivative("{grad} * sign({x}) * (abs({x}) / {out})**({p} - 1), or 0 where {x} is 0")
    def grad_x(self, grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
        grad, out = self.aligned(grad, x.shape), self.aligned(out, x.shape)
        if self.p == 2:
            return ratio_or_zero(x, out) * grad
        if self.p == 1:
            return grad * x.sign()
        if self.p == 0:
            return x.new_full(x.shape, 0)
        if math.isinf(self.p):
            chosen = (x.abs() == out) | (x != x)
            return wide_tensor(grad) / chosen.sum(self.dims, keepdim=True) * (x.sign() * chosen)
        flat = (x == 0) | (out == 0)
        slope = ratio_or_zero(x.abs(), out).masked_fill(flat, 1) ** (self.p - 1)
        return grad * (x.sign() * slope).masked_fill(flat, 0)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        if math.isinf(self.p):
            return "{grad} * sign({x}), shared among the elements whose size is {out}"
        simpler: dict[float, str] = {
            2: "{grad} * {x} / {out}, or 0 where {out} is 0",
            1: "{grad} * sign({x})",
            0: "0",
        }
        return simpler.get(self.p) or super().formula(position, shapes)
