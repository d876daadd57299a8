"""Convolution and max pooling, with one launch for all the elements of a window.

Results keep the batch last in memory, as the ops' own do, but an input may lie in any way. Every
image is given three spatial dimensions.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.dtypes import is_floating
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import CudaKernel, one_thread_each, replaces
from adept.ops.half import narrow, wide
from adept.ops.kernels.rows import wide_dtype
from adept.ops.layers.convolution import Conv2d, ConvTranspose2d, ConvWeightBackward, Sliding
from adept.ops.layers.max_pooling import MaxPool2d, MaxPoolWithIndices
from adept.ops.layers.windows import batch_first, batch_last

_PREAMBLE = r"""
struct Window {
  int64 image[3], places[3], kernel[3], stride[3], padding[3], dilation[3], batch;

  // Where in the image an element of the window lies, or -1 in the padding.
  __device__ int64 reads(int dim, int64 place, int64 tap) const {
    const int64 at = place * stride[dim] - padding[dim] + tap * dilation[dim];
    return at >= 0 && at < image[dim] ? at : -1;
  }

  // The place at which an element of the window lies on this part of the image, or -1.
  __device__ int64 feeds(int dim, int64 at, int64 tap) const {
    const int64 moved = at + padding[dim] - tap * dilation[dim];
    if (moved < 0) return -1;
    const int64 place = stride[dim] == 1 ? moved : moved / stride[dim];
    return place * stride[dim] == moved && place < places[dim] ? place : -1;
  }
};

// The indices of the i-th element of an array (channels, *size, batch).
struct Element {
  int64 channel, at[3], sample;
  __device__ Element(int64 i, const int64* size, int64 batch) {
    sample = i % batch, i /= batch;
    for (int dim = 2; dim >= 0; dim--) at[dim] = i % size[dim], i /= size[dim];
    channel = i;
  }
};

// Loops over one dimension of the window, with `found` what `method` says of each element.
#define TAPS(dim, tap, found, method, condition) \
  for (int64 tap = 0; tap < w.kernel[dim]; tap++) \
    if (const int64 found = w.method(dim, e.at[dim], tap); condition)
"""

UNFOLD = CudaKernel(
    "unfold",
    "Window w, int64 count, Strided<const T, 5> x, S* columns",
    """
    const int64 width = w.places[0] * w.places[1] * w.places[2] * w.batch;
    const int64 taps = w.kernel[0] * w.kernel[1] * w.kernel[2];
    FOR_EACH(i, count) {
      const Element e(i, w.places, w.batch);
      int64 to = i + e.channel * (taps - 1) * width;
      TAPS(0, a, depth, reads, true)
      TAPS(1, b, row, reads, true)
      TAPS(2, c, column, reads, true) {
        const bool is_inside = depth >= 0 && row >= 0 && column >= 0;
        columns[to] = is_inside ? S(x(e.sample, e.channel, depth, row, column)) : S(0);
        to += width;
      }
    }""",
    _PREAMBLE,
)
# Each element of the image gathers its own terms, so no two threads write to one place.
FOLD = CudaKernel(
    "fold",
    "Window w, int64 count, const S* columns, const T* bias, T* out",
    """
    const int64 width = w.places[0] * w.places[1] * w.places[2] * w.batch;
    FOR_EACH(i, count) {
      const Element e(i, w.image, w.batch);
      S total = 0;
      TAPS(0, a, depth, feeds, depth >= 0)
      TAPS(1, b, row, feeds, row >= 0)
      TAPS(2, c, column, feeds, column >= 0) {
        const int64 tap = ((e.channel * w.kernel[0] + a) * w.kernel[1] + b) * w.kernel[2] + c;
        const int64 place = (depth * w.places[1] + row) * w.places[2] + column;
        total += columns[tap * width + place * w.batch + e.sample];
      }
      out[i] = bias ? total + S(bias[e.channel]) : total;
    }""",
    _PREAMBLE,
)
MAX_POOL = CudaKernel(
    "max_pool",
    "Window w, int64 count, Strided<const T, 5> x, T* out, int64* indices",
    """
    FOR_EACH(i, count) {
      const Element e(i, w.places, w.batch);
      wide<T> best = -INF;
      int64 winner = -1;
      TAPS(0, a, depth, reads, depth >= 0)
      TAPS(1, b, row, reads, row >= 0)
      TAPS(2, c, column, reads, column >= 0) {
        const wide<T> value = x(e.sample, e.channel, depth, row, column);
        if (winner < 0 || value > best || value != value)
          best = value, winner = (depth * w.image[1] + row) * w.image[2] + column;
      }
      out[i] = best, indices[i] = winner < 0 ? 0 : winner;
    }""",
    _PREAMBLE,
)


class Window(NamedTuple):
    image: Shape
    places: Shape  # how many the window takes along each dimension
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape

    def packed(self, batch: int) -> Array:
        """As the C++ `Window`."""
        added, fillers = 3 - len(self.kernel), (1, 1, 1, 1, 0, 1)
        numbers = [n for sizes, filler in zip(self, fillers) for n in (*[filler] * added, *sizes)]
        return np.array([*numbers, batch], np.int64)

    def unfold(self, gpu: GpuBackend, x: Array, groups: int) -> Array:
        """What `Sliding.unfold` gives, for all the places."""
        x = _as_volumes(x, len(self.kernel))
        batch, channels = x.shape[:2]
        height, width = channels // groups * math.prod(self.kernel), math.prod(self.places) * batch
        columns, count = (
            gpu.xp.empty((groups, height, width), dtype=wide_dtype(x)),
            channels * width,
        )
        UNFOLD.launch(gpu, *one_thread_each(count), self.packed(batch), count, x, columns)
        return columns

    def fold(self, gpu: GpuBackend, columns: Array, bias: Array, like: Array) -> Array:
        """The transpose of `unfold`, plus the bias."""
        channels = math.prod(columns.shape[:2]) // math.prod(self.kernel)
        batch = columns.shape[2] // math.prod(self.places)
        out = gpu.xp.empty((channels, *self.image, batch), dtype=like.dtype)
        FOLD.launch(
            gpu, *one_thread_each(out.size), self.packed(batch), out.size, columns, bias, out
        )
        return batch_first(out, like)


def _as_volumes(x: Array, spatial: int) -> Array:
    """(N, C, D, H, W), as a view."""
    x = x[None] if x.ndim == spatial + 1 else x
    return x[(slice(None), slice(None), *[None] * (3 - spatial))]


def _windows(op: Sliding, x: Shape, weight: Shape, places: Shape) -> tuple[Window, Window | None]:
    """A convolution of these shapes is `second.fold(weights @ first.unfold(x))`.

    Unfolding 3 x 3 windows makes 9 copies of the input. Leaving their first dimension to the fold
    makes only 3, and 3 of the result. If that would save nothing, there is no second window.
    """
    kernel, image = weight[2:], x[2 - len(weight) :]
    whole = Window(image, places, kernel, op.stride, op.padding, op.dilation)
    lines, ones = (image[0], *places[1:]), (1,) * (len(kernel) - 1)
    batch = math.prod(x[: 1 - len(weight)])
    per_line, across = batch * math.prod(places[1:]), x[1 - len(weight)] * math.prod(kernel[1:])
    in_two = (across + weight[0] * kernel[0]) * image[0] * per_line + math.prod(weight)
    if op.stride[0] > 1 or in_two >= across * kernel[0] * places[0] * per_line:
        return whole, None
    first = whole._replace(places=lines, kernel=(1, *kernel[1:]), padding=(0, *op.padding[1:]))
    # A fold goes against the window's direction, so this one is mirrored.
    mirrored = (-op.padding[0], *[0] * len(ones)), (-op.dilation[0], *ones)
    return first, Window(places, lines, (kernel[0], *ones), (1, *ones), *mirrored)


def _weights(op: Sliding, weight: Array, second: Window | None) -> Array:
    return op.matrices(weight) if second is None else op.matrices(weight.swapaxes(1, 2), 2)


def _gradients(gpu: GpuBackend, op: Sliding, g: Array, second: Window | None) -> Array:
    """As matrices, what is shaped like a convolution's result."""
    if second is None:
        return op.matrices(batch_last(gpu.xp, g, len(op.size)))
    return second.unfold(gpu, g, op.groups)


def _product(xp: ArrayModule, a: Array, b: Array) -> Array:
    """CuPy copies a transposed operand, unless both are plain matrices."""
    return xp.matmul(a[0], b[0])[None] if len(a) == 1 else xp.matmul(a, b)


def _suits(*arrays: Array) -> bool:
    return all(each.size and is_floating(each.dtype) for each in arrays)


@replaces(Conv2d)
def convolve(gpu: GpuBackend, op: Conv2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight) or 0 in op.size:
        return None
    first, second = _windows(op, x.shape, weight.shape, op.size)
    out = _product(gpu.xp, _weights(op, weight, second), first.unfold(gpu, x, op.groups))
    if second is not None:
        return second.fold(gpu, out, bias, x)
    return op.finish(
        out.reshape(len(weight), *op.size, -1), bias if bias is None else wide(bias), x
    )


@replaces(ConvTranspose2d)
def spread(gpu: GpuBackend, op: ConvTranspose2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight) or 0 in op.size:
        return None
    spatial = len(op.size)
    shape = *x.shape[: -1 - spatial], weight.shape[1] * op.groups, *op.size
    first, second = _windows(op, shape, weight.shape, x.shape[-spatial:])
    weights = _weights(op, weight, second).swapaxes(1, 2)
    return first.fold(gpu, _product(gpu.xp, weights, _gradients(gpu, op, x, second)), bias, x)


@replaces(ConvWeightBackward)
def weight_backward(gpu: GpuBackend, op: ConvWeightBackward, x: Array, g: Array) -> Array:
    if not _suits(x, g):
        return None
    spatial = len(op.size)
    shape = g.shape[-1 - spatial], x.shape[-1 - spatial] // op.groups, *op.size
    first, second = _windows(op, x.shape, shape, g.shape[-spatial:])
    rows, columns = _gradients(gpu, op, g, second), first.unfold(gpu, x, op.groups)
    if op.groups == 1:
        out = _product(gpu.xp, rows, columns.swapaxes(1, 2))
    else:  # so that the smaller operand is the one copied
        out = gpu.xp.matmul(columns, rows.swapaxes(1, 2)).swapaxes(1, 2)
    if second is not None:
        out = out.reshape(shape[0], shape[2], shape[1], -1).swapaxes(1, 2)
    return narrow(gpu.xp.ascontiguousarray(out).reshape(shape), x)


@replaces(MaxPool2d)
def max_pool(gpu: GpuBackend, op: MaxPool2d, x: Array) -> tuple[Array, Array] | None:
    if not _suits(x):
        return None
    volumes, image = _as_volumes(x, len(op.size)), x.shape[-len(op.size) :]
    batch, channels = volumes.shape[:2]
    out, indices = (gpu.xp.empty((channels, *op.size, batch), dtype=t) for t in (x.dtype, "int64"))
    window = Window(image, op.size, op.kernel_size, op.stride, op.padding, op.dilation).packed(
        batch
    )
    MAX_POOL.launch(gpu, *one_thread_each(out.size), window, out.size, volumes, out, indices)
    return batch_first(out, x), batch_first(indices, x)


@replaces(MaxPoolWithIndices)
def max_pool_with_indices(gpu: GpuBackend, op: MaxPoolWithIndices, x: Array) -> Any:
    return max_pool(gpu, op.pooling, x) if isinstance(op.pooling, MaxPool2d) else None
