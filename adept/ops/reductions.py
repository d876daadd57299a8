"""Ops that collapse dimensions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative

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


class Sum(Reduction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        dtype = None if x.dtype.kind == "f" else "int64"
        return x.sum(axis=self.dims, keepdims=self.keepdim, dtype=dtype)

    @derivative("{grad}, copied to each element that was summed")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return self.aligned(grad, x_shape).expand(x_shape)


class Mean(Reduction):
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        wide = "float32" if x.dtype.itemsize == 2 else None  # a float16 sum overflows early
        total = x.sum(axis=self.dims, keepdims=self.keepdim, dtype=wide)
        return (total / self.count(x.shape)).astype(x.dtype, copy=False)

    @derivative("{grad} / n, copied to each of the n elements that were averaged")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return self.aligned(grad / self.count(x_shape), x_shape).expand(x_shape)
