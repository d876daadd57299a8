"""Running sums, products and differences along a dimension."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, derivative
from adept.ops.dimensions import at_least_1d
from adept.ops.half import narrow, wide, wide_tensor
from adept.ops.structure.joining import Cat

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Scan(Op):
    dim: int

    def scan(self, function: Callable[..., Array], x: Array) -> Array:
        dtype = None if x.dtype.kind == "f" else "int64"
        running = function(wide(at_least_1d(x)), axis=self.dim, dtype=dtype)
        return narrow(running, x).reshape(x.shape)


class Cumsum(Scan):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.scan(xp.cumsum, x)

    @derivative("sum_to_end({grad}, {dim})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.flip(self.dim).cumsum(self.dim).flip(self.dim) if grad.ndim else grad


class Cumprod(Scan):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.scan(xp.cumprod, x)

    @derivative("through_products({grad}, {x}, {dim})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        if x.ndim == 0:
            return grad
        # What comes after element i is after[i] = grad[i] + x[i + 1] * after[i + 1]. Each round
        # doubles how far that has been unrolled. Nothing is divided, so zeros need no care.
        x, after = wide_tensor(x).transpose(self.dim, -1), grad.transpose(self.dim, -1)
        factors, reach = x[..., 1:], 1
        while reach < x.shape[-1]:
            unrolled = after[..., :-reach] + factors * after[..., reach:]
            after = Cat(x.ndim - 1).apply(unrolled, wide_tensor(after[..., -reach:]))
            factors, reach = factors[..., :-reach] * factors[..., reach:], 2 * reach
        return (products_before(x, x.ndim - 1) * after).transpose(self.dim, -1)


def products_before(x: Tensor, dim: int) -> Tensor:
    """For each element, the product of those that come before it along `dim`."""
    before = (slice(None),) * dim
    ones = x.new_full(x[(*before, slice(1))].shape, 1)
    return Cat(dim).apply(ones, x[(*before, slice(-1))].cumprod(dim))


class Diff(Op):
    dim: int
    n: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        before = (slice(None),) * self.dim
        for _ in range(self.n):
            later, earlier = x[(*before, slice(1, None))], x[(*before, slice(-1))]
            x = later != earlier if x.dtype.kind == "b" else later - earlier
        return x

    @derivative("(-1)**{n} * diff(zero_padded({grad}, {n}), {n})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        if grad.numel() == 0:
            return grad.new_full(x_shape, 0)
        zeros = grad.new_full((*x_shape[: self.dim], self.n, *x_shape[self.dim + 1 :]), 0)
        differences = grad.diff(self.n, self.dim, prepend=zeros, append=zeros)
        return -differences if self.n % 2 else differences
