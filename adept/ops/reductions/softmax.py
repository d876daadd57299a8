"""Softmax and its relatives.

Each subtracts the largest element first. That leaves the result alone, and keeps `exp` finite.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative, filled
from adept.ops.dimensions import at_least_1d, total, total_of_products
from adept.ops.half import narrow, wide
from adept.ops.reductions.sums import Reduction
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def minus_largest(xp: ArrayModule, x: Array, dim: int) -> Array:
    """A new array, at least float32 and 1-d, whose largest element along `dim` is 0."""
    x = wide(at_least_1d(x))
    # On many short rows, NumPy's argmax is quicker than its max.
    if x.size > 4096 and dim == x.ndim - 1 and isinstance(x, np.ndarray):
        return x - xp.take_along_axis(x, x.argmax(axis=dim, keepdims=True), axis=dim)
    return x - x.max(axis=dim, keepdims=True) if x.size else x.copy()


class AlongDim(Op):
    dim: int

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        is_last = self.dim >= len(shapes[0]) - 1
        return filled(super().formula(position, shapes), dim=-1 if is_last else self.dim)


class Softmax(AlongDim):
    on_arrays = True
    roles = frozenset({Role.SOFTMAX})
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        out = minus_largest(xp, x, self.dim)
        xp.exp(out, out=out)
        out /= total(xp, out, (self.dim,))
        return narrow(out, x).reshape(x.shape)

    @derivative("{out} * ({grad} - sum({grad} * {out}, {dim}))")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return SoftmaxBackward(self.dim).apply(grad, out)


class SoftmaxBackward(AlongDim):
    """`p * (g - sum(g * p))` in one new array rather than three: in attention they are large."""

    def forward(self, xp: ArrayModule, g: Array, p: Array) -> Array:
        wide_g, wide_p = wide(at_least_1d(g)), wide(at_least_1d(p))
        out = wide_g - total_of_products(xp, wide_g, wide_p, (self.dim,))
        out *= wide_p
        return narrow(out, p).reshape(p.shape)

    @derivative("{p} * ({grad} - sum({grad} * {p}, {dim}))")
    def grad_g(self, grad: Tensor, p: Tensor) -> Tensor:
        return self.apply(grad, p)

    @derivative("{grad} * ({g} - sum({g} * {p}, {dim})) - {g} * sum({grad} * {p}, {dim})")
    def grad_p(self, grad: Tensor, g: Tensor, p: Tensor) -> Tensor:
        return grad * (g - (g * p).sum(self.dim, True)) - g * (grad * p).sum(self.dim, True)


class LogSoftmax(AlongDim):
    on_arrays = True
    roles = frozenset({Role.SOFTMAX})
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        out = minus_largest(xp, x, self.dim)
        out -= xp.log(total(xp, xp.exp(out), (self.dim,)))
        return narrow(out, x).reshape(x.shape)

    @derivative("{grad} - exp({out}) * sum({grad}, {dim})")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return LogSoftmaxBackward(self.dim).apply(grad, out)


class LogSoftmaxBackward(AlongDim):
    """`g - exp(log_p) * sum(g)`."""

    def forward(self, xp: ArrayModule, g: Array, log_p: Array) -> Array:
        wide_g, out = wide(at_least_1d(g)), xp.exp(wide(at_least_1d(log_p)))
        out *= total(xp, wide_g, (self.dim,))
        return narrow(xp.subtract(wide_g, out, out=out), log_p).reshape(log_p.shape)

    @derivative("{grad} - sum({grad} * exp({log_p}), {dim})")
    def grad_g(self, grad: Tensor, log_p: Tensor) -> Tensor:
        return grad - (grad * log_p.exp()).sum(self.dim, True)

    @derivative("-{grad} * exp({log_p}) * sum({g}, {dim})")
    def grad_log_p(self, grad: Tensor, g: Tensor, log_p: Tensor) -> Tensor:
        return -grad * log_p.exp() * g.sum(self.dim, True)


class Logsumexp(Reduction):
    promotion = Promotion.FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.size == 0:
            return x.sum(axis=self.dims, keepdims=self.keepdim) - math.inf
        largest = wide(x.max(axis=self.dims, keepdims=True))
        largest = xp.where(xp.isinf(largest), 0.0, largest)  # inf - inf would be NaN
        out = xp.log(total(xp, xp.exp(x - largest), self.dims)) + largest
        return narrow(out if self.keepdim else out.squeeze(axis=self.dims), x)

    @derivative("{grad} * exp({x} - {out})")
    def grad_x(self, grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
        return self.aligned(grad, x.shape) * (x - self.aligned(out, x.shape)).exp()
