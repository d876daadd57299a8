"""Ops that collapse dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative, filled
from adept.ops.dimensions import total
from adept.ops.half import narrow, wide, wide_tensor
from adept.ops.reductions.scans import products_before

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Reduction(Op):
    dims: tuple[int, ...]  # sorted and not negative; empty only for a 0-d input
    keepdim: bool

    def count(self, shape: Shape) -> int:
        """How many elements go into each result."""
        return math.prod(shape[dim] for dim in self.dims)

    def aligned(self, reduced: Tensor, shape: Shape) -> Tensor:
        """`reduced` with its collapsed dimensions back at size 1, so that it broadcasts."""
        if self.keepdim or reduced.ndim == 0:
            return reduced
        return reduced.reshape([1 if dim in self.dims else n for dim, n in enumerate(shape)])

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.with_dims(super().formula(position, shapes), shapes[0])

    def with_dims(self, formula: str, shape: Shape) -> str:
        """With `{dims}` and the `{count}` filled in, and what was reduced aligned to the input."""
        lost = () if self.keepdim else self.dims
        aligned = {name: f"aligned({{{name}}}, {lost})" for name in ("grad", "out")}
        return filled(formula, dims=self.dims, count=self.count(shape), **aligned)


class Sum(Reduction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind != "f":
            return x.sum(axis=self.dims, keepdims=self.keepdim, dtype="int64")
        return narrow(total(xp, wide(x), self.dims, self.keepdim), x)

    @derivative("copied_to_summed({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return self.aligned(grad, x_shape).expand(x_shape)


class Mean(Reduction):
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return narrow(total(xp, wide(x), self.dims, self.keepdim) / self.count(x.shape), x)

    @derivative("copied_to_averaged({grad} / {count})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return self.aligned(wide_tensor(grad) / self.count(x_shape), x_shape).expand(x_shape)


class Prod(Reduction):
    """Over one dimension, or all of them."""

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        dtype = None if x.dtype.kind == "f" else "int64"
        return narrow(wide(x).prod(axis=self.dims, keepdims=self.keepdim, dtype=dtype), x)

    @derivative("{grad} * product_of_others({x}, {dims})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        # Not out / x, which is NaN at a zero.
        lines, dim = (x, self.dims[0]) if len(self.dims) == 1 else (x.flatten(), 0)
        lines = wide_tensor(lines)
        others = products_before(lines, dim) * products_before(lines.flip(dim), dim).flip(dim)
        return self.aligned(grad, x.shape) * others.reshape(x.shape)


class Any(Reduction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return _truth(x.any(axis=self.dims, keepdims=self.keepdim), x)


class All(Reduction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return _truth(x.all(axis=self.dims, keepdims=self.keepdim), x)


def _truth(result: Array, x: Array) -> Array:
    """PyTorch answers in uint8 when it is asked in uint8."""
    return result.astype(x.dtype) if x.dtype.kind == "u" else result


class CountNonzero(Reduction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return (x != 0).sum(axis=self.dims, keepdims=self.keepdim, dtype="int64")
