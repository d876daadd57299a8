"""Convolution and max pooling, with one launch for all the elements of a window.

Results keep the batch last in memory, as the ops' own do, but an input may lie in any way. Every
image is given three spatial dimensions.
"""

from __future__ import annotations

import math
from typing import Any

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


def _window(op: Sliding | MaxPool2d, image: Shape, places: Shape, kernel: Shape, batch: int) -> Any:
    """The C++ `Window`. `places` counts those that the window takes along each dimension."""
    ones, zeros = [(each,) * (3 - len(kernel)) for each in (1, 0)]
    sizes = [ones + tuple(each) for each in (image, places, kernel, op.stride)]
    return np.array([*sum(sizes, ()), *zeros, *op.padding, *ones, *op.dilation, batch], np.int64)


def _as_volumes(x: Array, spatial: int) -> Array:
    """(N, C, D, H, W), as a view."""
    x = x[None] if x.ndim == spatial + 1 else x
    return x[(slice(None), slice(None), *[None] * (3 - spatial))]


def _unfolded(gpu: GpuBackend, op: Sliding, x: Array, kernel: Shape, places: Shape) -> Array:
    """What `Sliding.unfold` gives, for all the windows."""
    image, x = x.shape[-len(kernel) :], _as_volumes(x, len(kernel))
    batch, channels = x.shape[:2]
    height, width = channels // op.groups * math.prod(kernel), math.prod(places) * batch
    columns = gpu.xp.empty((op.groups, height, width), dtype=wide_dtype(x))
    window, count = _window(op, image, places, kernel, batch), channels * width
    UNFOLD.launch(gpu, *one_thread_each(count), window, count, x, columns)
    return columns


def _product(xp: ArrayModule, a: Array, b: Array) -> Array:
    """CuPy copies a transposed operand, unless both are plain matrices."""
    return xp.matmul(a[0], b[0])[None] if len(a) == 1 else xp.matmul(a, b)


def _suits(*arrays: Array) -> bool:
    return all(each.size and is_floating(each.dtype) for each in arrays)


@replaces(Conv2d)
def convolve(gpu: GpuBackend, op: Conv2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight):
        return None
    out = _product(gpu.xp, op.matrices(weight), _unfolded(gpu, op, x, weight.shape[2:], op.size))
    return op.finish(
        out.reshape(len(weight), *op.size, -1), bias if bias is None else wide(bias), x
    )


@replaces(ConvTranspose2d)
def spread(gpu: GpuBackend, op: ConvTranspose2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight):
        return None
    kernel, channels = weight.shape[2:], weight.shape[1] * op.groups
    source = batch_last(gpu.xp, x, len(kernel))
    columns = _product(gpu.xp, op.matrices(weight).swapaxes(1, 2), op.matrices(source))
    out = gpu.xp.empty((channels, *op.size, source.shape[-1]), dtype=x.dtype)
    window = _window(op, op.size, source.shape[1:-1], kernel, source.shape[-1])
    FOLD.launch(gpu, *one_thread_each(out.size), window, out.size, columns, bias, out)
    return batch_first(out, x)


@replaces(ConvWeightBackward)
def weight_backward(gpu: GpuBackend, op: ConvWeightBackward, x: Array, g: Array) -> Array:
    if not _suits(x, g):
        return None
    g = batch_last(gpu.xp, g, len(op.size))
    rows, columns = op.matrices(g), _unfolded(gpu, op, x, op.size, g.shape[1:-1])
    if op.groups == 1:
        out = _product(gpu.xp, rows, columns.swapaxes(1, 2))
    else:  # so that the smaller operand is the one copied
        out = gpu.xp.matmul(columns, rows.swapaxes(1, 2)).swapaxes(1, 2)
    return narrow(out.reshape(len(g), -1, *op.size), x)


@replaces(MaxPool2d)
def max_pool(gpu: GpuBackend, op: MaxPool2d, x: Array) -> tuple[Array, Array] | None:
    if not _suits(x):
        return None
    volumes = _as_volumes(x, len(op.size))
    batch, channels = volumes.shape[:2]
    out, indices = (gpu.xp.empty((channels, *op.size, batch), dtype=t) for t in (x.dtype, "int64"))
    window = _window(op, x.shape[-len(op.size) :], op.size, op.kernel_size, batch)
    MAX_POOL.launch(gpu, *one_thread_each(out.size), window, out.size, volumes, out, indices)
    return batch_first(out, x), batch_first(indices, x)


@replaces(MaxPoolWithIndices)
def max_pool_with_indices(gpu: GpuBackend, op: MaxPoolWithIndices, x: Array) -> Any:
    return max_pool(gpu, op.pooling, x) if isinstance(op.pooling, MaxPool2d) else None
