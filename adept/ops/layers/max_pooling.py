"""Max pooling. The first of equal values wins, and a NaN beats any number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.graph.op import Op, Promotion, derivative
from adept.ops.half import narrow, wide
from adept.ops.layers.windows import adaptive_ends, batch_first, batch_last, taps

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def flat_index(coordinates: Sequence[Any], size: Shape) -> Any:
    """The row-major position in a channel, of ints or of arrays that broadcast."""
    flat = 0
    for coordinate, length in zip(coordinates, size):
        flat = flat * length + coordinate
    return flat


class MaxPooling(Op):
    """`indices` says where in its channel each maximum was found."""

    promotion = Promotion.NONE
    caches = ("indices",)
    size: Shape  # the result's spatial size

    @derivative("put_at_maxima({grad}, {x})")
    def grad_x(self, grad: Tensor, indices: Tensor, x_shape: Shape) -> Tensor:
        return MaxPoolBackward(x_shape[-len(self.size) :]).apply(grad, indices)

    def windows(self, dim: int, length: int) -> HostArray:
        """Along one spatial dimension, a row of positions for each window. They may repeat."""
        raise NotImplementedError


class MaxPool2d(MaxPooling):
    """Padding never wins. Nothing here depends on there being two spatial dimensions."""

    kernel_size: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        source = batch_last(xp, x, len(self.size))
        size, shape = source.shape[1:-1], (source.shape[0], *self.size, source.shape[-1])
        window = taps(size, self.size, self.kernel_size, self.stride, self.padding, self.dilation)
        lowest = -math.inf if x.dtype.kind == "f" else int(np.iinfo(x.dtype).min)
        best = xp.full(shape, lowest, dtype=x.dtype)
        for tap in window:
            xp.maximum(best[tap.feeds], source[tap.reads], out=best[tap.feeds])

        # Each tap claims the windows whose maximum it holds, and the highest claim stands.
        # That is arithmetic on bytes, and several times quicker than `where` or `argmax`.
        claims = [(tap, xp.equal) for tap in reversed(window)]
        if not isinstance(best, np.ndarray) or np.isnan(best).any():  # a GPU would wait to ask
            claims += [(tap, lambda values, _: values != values) for tap in window]
        winners = xp.zeros(shape, dtype="uint8" if len(claims) <= 256 else "int32")
        for rank, (tap, holds) in enumerate(claims[1:], 1):
            claim = holds(source[tap.reads], best[tap.feeds]).astype(winners.dtype)
            claim *= rank
            xp.maximum(winners[tap.feeds], claim, out=winners[tap.feeds])

        steps = [[at * by for at, by in zip(tap.position, self.dilation)] for tap, _ in claims]
        indices = xp.take(xp.asarray([flat_index(step, size) for step in steps]), winners)
        corners = [
            (xp.arange(count) * stride - padding).reshape(count, *[1] * (len(size) - dim))
            for dim, (count, stride, padding) in enumerate(
                zip(self.size, self.stride, self.padding)
            )
        ]
        indices += flat_index(corners, size)
        return batch_first(best, x), batch_first(indices, x)

    def windows(self, dim: int, length: int) -> HostArray:
        step = self.dilation[dim]
        starts = np.arange(self.size[dim])[:, None] * self.stride[dim] - self.padding[dim]
        first, last = np.maximum(-(starts // step), 0), (length - 1 - starts) // step
        positions: HostArray = starts + np.arange(self.kernel_size[dim]).clip(first, last) * step
        return positions


def _adaptive_windows(xp: ArrayModule, length: int, count: int) -> Array:
    """A row of positions for each window. One that is shorter than the longest repeats its last."""
    first, last = adaptive_ends(xp, length, count)
    return xp.minimum(first + xp.arange(-(-length // count) + 1), last)


class AdaptiveMaxPool2d(MaxPooling):
    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        spatial = len(self.size)
        leading, size = x.shape[:-spatial], x.shape[-spatial:]
        coordinates = []
        for dim, (length, count) in enumerate(zip(size, self.size)):
            along = _adaptive_windows(xp, length, count)
            shape = [1] * (2 * spatial)
            shape[dim], shape[spatial + dim] = along.shape
            coordinates.append(along.reshape(shape))
        windows = flat_index(coordinates, size).reshape(math.prod(self.size), -1)
        channels = x.reshape(*leading, math.prod(size))
        winners = xp.take(channels, windows, axis=-1).argmax(axis=-1)
        indices = windows[xp.arange(len(windows)), winners]
        best = xp.take_along_axis(channels, indices, axis=-1)
        return best.reshape(leading + self.size), indices.reshape(leading + self.size)

    def windows(self, dim: int, length: int) -> HostArray:
        positions: HostArray = _adaptive_windows(np, length, self.size[dim])
        return positions


class ByIndices(Op):
    promotion = Promotion.NONE
    size: Shape  # the spatial size that the indices point into

    def positions(self, xp: ArrayModule, indices: Array) -> Array:
        """Where the batch-last `indices` point in a whole batch-last array."""
        channels, batch = indices.shape[0], indices.shape[-1]
        starts = xp.arange(channels)[:, None] * (math.prod(self.size) * batch) + xp.arange(batch)
        positions = indices * batch
        positions += starts.reshape(channels, *[1] * len(self.size), batch)
        return positions


class MaxPoolBackward(ByIndices):
    def forward(self, xp: ArrayModule, g: Array, indices: Array) -> Array:
        values = batch_last(xp, wide(g), len(self.size))
        positions = self.positions(xp, batch_last(xp, indices, len(self.size)))
        shape = (values.shape[0], *self.size, values.shape[-1])
        out = xp.zeros((math.prod(shape),), dtype=values.dtype)
        xp.add_at(out, positions.ravel(), values.ravel())
        return batch_first(narrow(out, g).reshape(shape), g)

    @derivative("taken_in_channels({grad}, {indices})")
    def grad_g(self, grad: Tensor, indices: Tensor) -> Tensor:
        return TakeMaxima(self.size).apply(grad, indices)


class TakeMaxima(ByIndices):
    """Max pooling whose winners are known: the transpose of `MaxPoolBackward`."""

    def forward(self, xp: ArrayModule, x: Array, indices: Array) -> Array:
        positions = self.positions(xp, batch_last(xp, indices, len(self.size)))
        return batch_first(batch_last(xp, x, len(self.size)).ravel()[positions], x)

    @derivative("put_in_channels({grad}, {indices})")
    def grad_x(self, grad: Tensor, indices: Tensor) -> Tensor:
        return MaxPoolBackward(self.size).apply(grad, indices)


class MaxPool1d(MaxPool2d):
    pass


class MaxPool3d(MaxPool2d):
    pass


class AdaptiveMaxPool1d(AdaptiveMaxPool2d):
    pass


class MaxPoolWithIndices(Op):
    """A max pooling that also returns its indices."""

    promotion = Promotion.NONE
    outputs = ("out", "indices")
    pooling: MaxPooling

    def forward(self, xp: ArrayModule, x: Array) -> Any:
        return self.pooling.forward(xp, x)

    @derivative("put_in_channels({grad}, {indices})")
    def grad_x(self, grad: Sequence[Tensor], indices: Tensor, x_shape: Shape) -> Tensor:
        return self.pooling.grad_x(grad[0], indices, x_shape)
