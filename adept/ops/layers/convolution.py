"""Convolution, by unfolding the input's windows into columns and one large matrix product.

There are three ops: the convolution, its transpose and the weight's gradient. Each is linear in
each operand, and has the other two as its derivatives.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative, filled
from adept.ops.half import narrow, wide
from adept.ops.layers.windows import Tap, batch_first, batch_last, taps

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

BAND_ELEMENTS = 1 << 19


class Band(NamedTuple):
    size: Shape  # of its part of the convolution's result
    taps: tuple[Tap, ...]
    columns: slice  # of the matrix that all the windows would make


class Sliding(Op):
    promotion = Promotion.SAME
    products = "conv"
    stride: Shape
    padding: Shape  # before the input; what comes after it follows from the sizes
    dilation: Shape
    groups: int
    size: Shape  # the result's spatial size

    def bands(self, x: Array, kernel: Shape, out_size: Shape) -> list[Band]:
        """The windows over the batch-last `x`, some rows of them at a time.

        Unfolding makes an array many times larger. The CPU does it in bands that stay in its
        cache. A GPU takes it whole, as more launches would cost it more.
        """
        rows, per_row = out_size[0], math.prod(out_size[1:]) * x.shape[-1]
        step = max(rows, 1)
        if isinstance(x, np.ndarray):
            step = max(1, BAND_ELEMENTS // max(1, len(x) * math.prod(kernel) * per_row))
        bands = []
        for start in range(0, max(rows, 1), step):
            size = (min(step, rows - start), *out_size[1:])
            padding = (self.padding[0] - start * self.stride[0], *self.padding[1:])
            window = taps(x.shape[1:-1], size, kernel, self.stride, padding, self.dilation)
            bands.append(Band(size, window, slice(start * per_row, (start + size[0]) * per_row)))
        return bands

    def unfold(self, xp: ArrayModule, x: Array, kernel: Shape, band: Band) -> Array:
        """Per group, a matrix with a column for each of the band's windows in each sample."""
        columns = xp.zeros((x.shape[0], *kernel, *band.size, x.shape[-1]), dtype=x.dtype)
        for tap in band.taps:
            columns[(slice(None), *tap.position)][tap.feeds] = x[tap.reads]
        return self.matrices(columns, 1 + len(kernel))

    def matrices(self, x: Array, row_dims: int = 1) -> Array:
        """One matrix per group. The first `row_dims` dimensions make up the groups and rows."""
        rows, columns = math.prod(x.shape[:row_dims]), math.prod(x.shape[row_dims:])
        return wide(x).reshape(self.groups, rows // self.groups, columns)

    def finish(self, out: Array, bias: Array, x: Array) -> Array:
        if bias is not None:
            out += bias.reshape(*bias.shape, *[1] * (out.ndim - 1))
        return batch_first(narrow(out, x), x)

    def run(self, kind: type[Sliding], shape: Shape, *operands: Any) -> Tensor:
        """Another op of the family, with the same window and a result of this `shape`."""
        size = tuple(shape[-len(self.size) :])
        op = kind(self.stride, self.padding, self.dilation, self.groups, size)
        return op.apply(*operands)

    @derivative("sum({grad}, {other_axes})")
    def grad_bias(self, grad: Tensor) -> Tensor:
        channels = grad.ndim - len(self.size) - 1
        return grad.sum([dim for dim in range(grad.ndim) if dim != channels])

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        ndim = len(shapes[0])
        others = tuple(dim for dim in range(ndim) if dim != ndim - len(self.size) - 1)
        return filled(super().formula(position, shapes), other_axes=others)


class Conv2d(Sliding):
    """Nothing here depends on there being two spatial dimensions."""

    def forward(self, xp: ArrayModule, x: Array, weight: Array, bias: Array) -> Array:
        kernel, weights = weight.shape[2:], self.matrices(weight)
        source = batch_last(xp, wide(x), len(kernel))
        parts = [
            xp.matmul(weights, self.unfold(xp, source, kernel, band))
            for band in self.bands(source, kernel, self.size)
        ]
        out = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=2)
        return self.finish(out.reshape(weight.shape[0], *self.size, source.shape[-1]), bias, x)

    @derivative("conv_transpose({grad}, {weight})")
    def grad_x(self, grad: Tensor, weight: Tensor, x_shape: Shape) -> Tensor:
        return self.run(CONV_TRANSPOSE[len(self.size)], x_shape, grad, weight, None)

    @derivative("window_products({x}, {grad})")
    def grad_weight(self, grad: Tensor, x: Tensor, weight_shape: Shape) -> Tensor:
        return self.run(ConvWeightBackward, weight_shape, x, grad)


class ConvTranspose2d(Sliding):
    """Each element adds a scaled copy of the kernel to the window that it would come from."""

    def forward(self, xp: ArrayModule, x: Array, weight: Array, bias: Array) -> Array:
        kernel, channels = weight.shape[2:], weight.shape[1] * self.groups
        source = batch_last(xp, x, len(kernel))
        weights, elements = self.matrices(weight).swapaxes(1, 2), self.matrices(source)
        out = xp.zeros((channels, *self.size, source.shape[-1]), dtype=elements.dtype)
        for band in self.bands(out, kernel, source.shape[1:-1]):
            columns = xp.matmul(weights, elements[:, :, band.columns])
            columns = columns.reshape(channels, *kernel, *band.size, source.shape[-1])
            for tap in band.taps:
                part = out[tap.reads]
                part += columns[(slice(None), *tap.position)][tap.feeds]
        return self.finish(out, bias, x)

    @derivative("conv({grad}, {weight})")
    def grad_x(self, grad: Tensor, weight: Tensor, x_shape: Shape) -> Tensor:
        return self.run(CONV[len(self.size)], x_shape, grad, weight, None)

    @derivative("window_products({grad}, {x})")
    def grad_weight(self, grad: Tensor, x: Tensor, weight_shape: Shape) -> Tensor:
        return self.run(ConvWeightBackward, weight_shape, grad, x)


class ConvWeightBackward(Sliding):
    """The gradient of a convolution's weight, given its input `x` and its result's gradient `g`."""

    def forward(self, xp: ArrayModule, x: Array, g: Array) -> Array:
        g = batch_last(xp, g, len(self.size))
        source, rows = batch_last(xp, wide(x), len(self.size)), self.matrices(g)
        parts = (
            xp.matmul(
                rows[:, :, band.columns], self.unfold(xp, source, self.size, band).swapaxes(1, 2)
            )
            for band in self.bands(source, self.size, g.shape[1:-1])
        )
        out = functools.reduce(xp.add, parts)
        channels = x.shape[-1 - len(self.size)] // self.groups
        return narrow(out.reshape(g.shape[0], channels, *self.size), x)

    @derivative("conv_transpose({g}, {grad})")
    def grad_x(self, grad: Tensor, g: Tensor, x_shape: Shape) -> Tensor:
        return self.run(CONV_TRANSPOSE[len(self.size)], x_shape, g, grad, None)

    @derivative("conv({x}, {grad})")
    def grad_g(self, grad: Tensor, x: Tensor, g_shape: Shape) -> Tensor:
        return self.run(CONV[len(self.size)], g_shape, x, grad, None)


class Conv1d(Conv2d):
    pass


class Conv3d(Conv2d):
    pass


class ConvTranspose1d(ConvTranspose2d):
    pass


class ConvTranspose3d(ConvTranspose2d):
    pass


# By the number of spatial dimensions.
CONV = {1: Conv1d, 2: Conv2d, 3: Conv3d}
CONV_TRANSPOSE = {1: ConvTranspose1d, 2: ConvTranspose2d, 3: ConvTranspose3d}
