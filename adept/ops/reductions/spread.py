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

    @derivative(
        "let({grad} * (2 * ({x} - mean({x})) / (n - {correction})), "
        "n={count}, mean=mean_over({dims}))"
    )
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        scale = 2 * wide_tensor(grad) / self.freedom(x.shape)
        return self.aligned(scale, x.shape) * self.centered(x)


class Std(Spread):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return narrow(xp.sqrt(self.variance(xp, x)), x)

    @derivative(
        "let(zero_where({grad} * (({x} - mean({x})) / ((n - {correction}) * {out})), {out} == 0), "
        "n={count}, mean=mean_over({dims}))"
    )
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
        return self.with_dims(norm_formula(self.p), shapes[0])


def norm_formula(p: float) -> str:
    if math.isinf(p):
        return "shared_where({grad} * sign({x}), abs({x}) == {out}, {dims})"
    simpler: dict[float, str] = {
        2: "zero_where({grad} * ({x} / {out}), {out} == 0)",
        1: "{grad} * sign({x})",
        0: "0",
    }
    general = "{grad} * sign({x}) * (abs({x}) / {out})**({p} - 1)"
    return simpler.get(p, f"zero_where({general}, {{x}} == 0 or {{out}} == 0)")
