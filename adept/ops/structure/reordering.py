"""Ops that copy elements into another order, or several times."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Flip(Op):
    dims: tuple[int, ...]

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        key = [slice(None, None, -1 if dim in self.dims else 1) for dim in range(x.ndim)]
        return x[(*key, ...)].copy(order="C")

    @derivative("flipped({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return self.apply(grad)


class Roll(Op):
    shifts: tuple[int, ...]
    dims: tuple[int, ...]  # none: as if `x` were flat

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.size <= 1:
            return x
        if not self.dims:
            return xp.roll(x.ravel(), self.shifts[0], axis=0).reshape(x.shape)
        return xp.roll(x, self.shifts, axis=self.dims)

    @derivative("rolled_back({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return Roll(tuple(-shift for shift in self.shifts), self.dims).apply(grad)


class Repeat(Op):
    repeats: tuple[int, ...]  # at least one per dimension

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tile(x, self.repeats) if self.repeats else x

    @derivative("summed_over_tiles({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        shape = (1,) * (len(self.repeats) - len(x_shape)) + x_shape
        copies = grad.reshape([size for pair in zip(self.repeats, shape) for size in pair])
        return copies.sum(tuple(range(0, copies.ndim, 2))).reshape(x_shape)


class RepeatInterleave(Op):
    repeats: int
    dim: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.repeat(x, self.repeats, axis=self.dim)

    @derivative("summed_over_repeats({grad}, {repeats})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return grad.unflatten(self.dim, (x_shape[self.dim], self.repeats)).sum(self.dim + 1)
