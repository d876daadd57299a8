"""Convolution and max pooling, with one launch for all the elements of a window.

CuPy's elementwise results are row-major, whatever their operands were. So here, unlike in the ops'
own code, each image stays in one piece, and neighbouring threads read neighbouring numbers. An
input may still lie in any way. Every image is given three spatial dimensions.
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
from adept.ops.layers.max_pooling import MaxPool2d, MaxPoolBackward, MaxPoolWithIndices

_PREAMBLE = r"""
struct Window {
  int64 image[3], places[3], kernel[3], stride[3], padding[3], dilation[3], batch, spare;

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

// The indices of the i-th element of an array (channels, batch, *size).
struct Element {
  int64 channel, sample, at[3];
  __device__ Element(int64 i, const int64* size, int64 batch) {
    for (int dim = 2; dim >= 0; dim--) at[dim] = i % size[dim], i /= size[dim];
    channel = i / batch, sample = i % batch;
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
    const int64 used = w.places[0] * w.places[1] * w.places[2] * w.batch, width = used + w.spare;
    const int64 taps = w.kernel[0] * w.kernel[1] * w.kernel[2];
    FOR_EACH(i, count / used * taps * w.spare)
      columns[i / w.spare * width + used + i % w.spare] = 0;
    FOR_EACH(i, count) {
      const Element e(i, w.places, w.batch);
      int64 to = i + e.channel * (taps * width - used);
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
    const int64 width = w.places[0] * w.places[1] * w.places[2] * w.batch + w.spare;
    FOR_EACH(i, count) {
      const Element e(i, w.image, w.batch);
      S total = 0;
      TAPS(0, a, depth, feeds, depth >= 0 || w.spare)
      TAPS(1, b, row, feeds, row >= 0 || w.spare)
      TAPS(2, c, column, feeds, column >= 0 || w.spare) {
        const int64 tap = ((e.channel * w.kernel[0] + a) * w.kernel[1] + b) * w.kernel[2] + c;
        const int64 line = (e.sample * w.places[0] + depth) * w.places[1] + row;
        const bool is_inside = depth >= 0 && row >= 0 && column >= 0;
        total += columns[tap * width + (is_inside ? line * w.places[2] + column : width - 1)];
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
    spare: int = 0  # columns of zeros after the windows, whose products stand for the padding's

    def packed(self, batch: int) -> Array:
        """As the C++ `Window`."""
        added, fillers = 3 - len(self.kernel), (1, 1, 1, 1, 0, 1)
        numbers = [n for sizes, fill in zip(self[:6], fillers) for n in (*[fill] * added, *sizes)]
        return np.array([*numbers, batch, self.spare], np.int64)

    def unfold(self, gpu: GpuBackend, x: Array, groups: int) -> Array:
        """Per group, a matrix with a column for each place in each sample."""
        x = _as_volumes(x, len(self.kernel))
        batch, channels = x.shape[:2]
        height, width = channels // groups * math.prod(self.kernel), math.prod(self.places) * batch
        columns = gpu.xp.empty((groups, height, width + self.spare), dtype=wide_dtype(x))
        count = channels * width
        UNFOLD.launch(gpu, *one_thread_each(count), self.packed(batch), count, x, columns)
        return columns

    def fold(self, gpu: GpuBackend, columns: Array, bias: Array, like: Array) -> Array:
        """The transpose of `unfold`, plus the bias."""
        channels = math.prod(columns.shape[:2]) // math.prod(self.kernel)
        batch = (columns.shape[2] - self.spare) // math.prod(self.places)
        out = gpu.xp.empty((channels, batch, *self.image), dtype=like.dtype)
        window = self.packed(batch)
        FOLD.launch(gpu, *one_thread_each(out.size), window, out.size, columns, bias, out)
        return _by_sample(out, like)


def _as_volumes(x: Array, spatial: int) -> Array:
    """(N, C, D, H, W), as a view."""
    x = x[None] if x.ndim == spatial + 1 else x
    return x[(slice(None), slice(None), *[None] * (3 - spatial))]


def _whole(op: Sliding, image: Shape, places: Shape, kernel: Shape) -> Window:
    return Window(image, places, kernel, op.stride, op.padding, op.dilation)


def _in_two(whole: Window, x: Shape, weight: Shape) -> tuple[Window, Window] | None:
    """A convolution of these shapes is `second.fold(weights @ first.unfold(x))`.

    Unfolding 3 x 3 windows makes 9 copies of the input. Leaving their first dimension to the fold
    makes only 3, and 3 of the result. None if that would save nothing. It is not for gradients:
    they would unfold the second window, whose padding would turn an inf that it met into NaN.
    """
    image, places, kernel, stride, padding, dilation, _ = whole
    lines, ones = (image[0], *places[1:]), (1,) * (len(kernel) - 1)
    batch = math.prod(x[: 1 - len(weight)])
    per_line, across = batch * math.prod(places[1:]), x[1 - len(weight)] * math.prod(kernel[1:])
    in_two = (across + weight[0] * kernel[0]) * image[0] * per_line + math.prod(weight)
    if stride[0] > 1 or in_two >= across * kernel[0] * places[0] * per_line:
        return None
    first = whole._replace(places=lines, kernel=(1, *kernel[1:]), padding=(0, *padding[1:]))
    # A fold goes against the window's direction, so this one is mirrored.
    mirrored = (-padding[0], *[0] * len(ones)), (-dilation[0], *ones)
    # An infinite weight times the padding is NaN, as on the CPU. Four keep the rows aligned.
    second = Window(places, lines, (kernel[0], *ones), (1, *ones), *mirrored, spare=4)
    return first._replace(spare=second.spare), second


def _by_channel(op: Sliding, x: Array) -> Array:
    """Per group, a matrix with a row for each channel."""
    return op.matrices(_as_volumes(x, len(op.size)).swapaxes(0, 1))


def _by_sample(x: Array, like: Array) -> Array:
    """(C, N, *sizes) in the usual order, with a batch if `like` has one."""
    return x.swapaxes(0, 1) if x.ndim == like.ndim else x[:, 0]


def _product(xp: ArrayModule, a: Array, b: Array) -> Array:
    """CuPy copies a transposed operand, unless both are plain matrices."""
    return xp.matmul(a[0], b[0])[None] if len(a) == 1 else xp.matmul(a, b)


def _suits(*arrays: Array) -> bool:
    return all(each.size and is_floating(each.dtype) for each in arrays)


@replaces(Conv2d)
def convolve(gpu: GpuBackend, op: Conv2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight) or 0 in op.size:
        return None
    whole = _whole(op, x.shape[-len(op.size) :], op.size, weight.shape[2:])
    if halves := _in_two(whole, x.shape, weight.shape):
        weights = op.matrices(weight.swapaxes(1, 2), 2)
        out = _product(gpu.xp, weights, halves[0].unfold(gpu, x, op.groups))
        return halves[1].fold(gpu, out, bias, x)
    out = _product(gpu.xp, op.matrices(weight), whole.unfold(gpu, x, op.groups))
    if bias is not None:
        out += wide(bias).reshape(op.groups, -1, 1)
    return _by_sample(narrow(out, x).reshape(len(weight), -1, *op.size), x)


@replaces(ConvTranspose2d)
def spread(gpu: GpuBackend, op: ConvTranspose2d, x: Array, weight: Array, bias: Array) -> Array:
    if not _suits(x, weight) or 0 in op.size:
        return None
    columns = _product(gpu.xp, op.matrices(weight).swapaxes(1, 2), _by_channel(op, x))
    window = _whole(op, op.size, x.shape[-len(op.size) :], weight.shape[2:])
    return window.fold(gpu, columns, bias, x)


@replaces(ConvWeightBackward)
def weight_backward(gpu: GpuBackend, op: ConvWeightBackward, x: Array, g: Array) -> Array:
    if not _suits(x, g):
        return None
    spatial = len(op.size)
    window = _whole(op, x.shape[-spatial:], g.shape[-spatial:], op.size)
    rows, columns = _by_channel(op, g), window.unfold(gpu, x, op.groups)
    if op.groups == 1:
        out = _product(gpu.xp, rows, columns.swapaxes(1, 2))
    else:  # so that the smaller operand is the one copied
        out = gpu.xp.matmul(columns, rows.swapaxes(1, 2)).swapaxes(1, 2)
    return narrow(gpu.xp.ascontiguousarray(out).reshape(g.shape[-1 - spatial], -1, *op.size), x)


@replaces(MaxPool2d)
def max_pool(gpu: GpuBackend, op: MaxPool2d, x: Array) -> tuple[Array, Array] | None:
    if not _suits(x):
        return None
    spatial = len(op.size)
    # With samples and channels changing places, the results are row-major.
    volumes, shape = _as_volumes(x, spatial).swapaxes(0, 1), x.shape[:-spatial] + op.size
    out, indices = (gpu.xp.empty(shape, dtype=each) for each in (x.dtype, "int64"))
    window = Window(x.shape[-spatial:], op.size, op.kernel_size, op.stride, op.padding, op.dilation)
    packed = window.packed(len(volumes))
    MAX_POOL.launch(gpu, *one_thread_each(out.size), packed, out.size, volumes, out, indices)
    return out, indices


@replaces(MaxPoolBackward)
def max_pool_backward(gpu: GpuBackend, op: MaxPoolBackward, g: Array, indices: Array) -> Array:
    if not _suits(g):
        return None
    xp, values, leading = gpu.xp, wide(g), g.shape[: -len(op.size)]
    out = xp.zeros((math.prod(leading + op.size),), dtype=values.dtype)
    starts = xp.arange(0, out.size, math.prod(op.size))[:, None]
    xp.add_at(out, (indices.reshape(len(starts), -1) + starts).ravel(), values.ravel())
    return narrow(out, g).reshape(leading + op.size)


@replaces(MaxPoolWithIndices)
def max_pool_with_indices(gpu: GpuBackend, op: MaxPoolWithIndices, x: Array) -> Any:
    return max_pool(gpu, op.pooling, x) if isinstance(op.pooling, MaxPool2d) else None
