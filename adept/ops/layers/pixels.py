"""Moving values between an image's channels and its pixels. Each op undoes the other."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class PixelShuffle(Op):
    factor: int

    def plan(self, channels: int, height: int, width: int) -> tuple[Shape, Shape, Shape]:
        """The five sizes that the last three split into, their new order, and the new three."""
        r = self.factor
        fewer = channels // r**2
        return (fewer, r, r, height, width), (0, 3, 1, 4, 2), (fewer, height * r, width * r)

    def with_batch(self, shape: Shape) -> tuple[Shape, Shape, Shape]:
        batch, (split, order, joined) = shape[:-3], self.plan(*shape[-3:])
        dims = (*range(len(batch)), *[len(batch) + dim for dim in order])
        return batch + split, dims, batch + joined

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        split, dims, joined = self.with_batch(x.shape)
        return x.reshape(split).transpose(dims).copy().reshape(joined)

    @derivative("pixel_unshuffle({grad}, {factor})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return PixelUnshuffle(self.factor).apply(grad)


class PixelUnshuffle(PixelShuffle):
    def plan(self, channels: int, height: int, width: int) -> tuple[Shape, Shape, Shape]:
        r = self.factor
        rows, columns = height // r, width // r
        return (channels, rows, r, columns, r), (0, 2, 4, 1, 3), (channels * r**2, rows, columns)

    @derivative("pixel_shuffle({grad}, {factor})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return PixelShuffle(self.factor).apply(grad)
