"""Kernels in which a team of threads takes each row: softmax, the norms and cross-entropy.

Every array is given four dimensions. Two count the rows, and two the elements of a row, so that
a row need not lie in one piece. A dimension of size 1 broadcasts.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adept.backend.base import Array, Shape
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import CudaKernel

_PREAMBLE = r"""
using real = wide<T>;
template <bool is_long> struct Summing { using type = real; };
template <> struct Summing<true> { using type = double; };
using running = Summing<IS_LONG>::type;  // for a thread's part of a sum

struct Rows {
  int64 size[4];
  // The threads of a team differ only in the bits of their number from `first` up to `last`.
  int64 first, last;
};

// One element, as a thread moves along its row. `at(x)` is that element of x.
struct Place {
  int64 i, j, k, l, left;
  template <typename U> __device__ U& operator()(const Strided<U, 4>& x) const {
    return x(i, j, k, l);
  }
};

// This thread's row. `row(x)` is the number that x has for it.
struct Row {
  Place start;
  int64 length, width, big_step, small_step;
  int first, last;
  bool leads;  // one thread of each row does

  __device__ Row(const Rows& rows) : width(rows.size[3]), first(rows.first), last(rows.last) {
    const int thread = threadIdx.x, lanes = last / first, lane = thread % last / first;
    const int team = thread / last * first + thread % first;
    const int64 row = int64(blockIdx.x) * (blockDim.x / lanes) + team;
    const bool exists = row < rows.size[0] * rows.size[1];  // if not, it still joins in sums
    length = rows.size[2] * width;
    start.i = exists ? row / rows.size[1] : 0, start.j = exists ? row % rows.size[1] : 0;
    start.k = lane / width, start.l = lane % width;
    start.left = exists ? (length - lane + lanes - 1) / lanes : 0;
    big_step = lanes / width, small_step = lanes % width;
    leads = exists && lane == 0;
  }

  template <typename U> __device__ U& operator()(const Strided<U, 4>& x) const {
    return x(start.i, start.j, 0, 0);
  }

  __device__ void advance(Place& at) const {
    at.k += big_step, at.l += small_step, at.left--;
    if (at.l >= width) at.k++, at.l -= width;
  }

  // Each thread of the team gets the same result. All the threads of the block must call it.
  template <typename Join> __device__ real joined(real value, Join join) const {
    for (int bit = first; bit < last && bit < 32; bit *= 2)
      value = join(value, __shfl_xor_sync(0xffffffffu, value, bit));
    const int step = first < 32 ? 32 : first;
    if (step >= last) return value;
    __shared__ real parts[1024];
    parts[threadIdx.x] = value;
    __syncthreads();
    const real* own = parts + (threadIdx.x & ~(last - step));
    value = own[0];
    for (int at = step; at < last; at += step) value = join(value, own[at]);
    __syncthreads();
    return value;
  }

  __device__ real sum(real part) const {
    return joined(part, [](real a, real b) { return a + b; });
  }

  __device__ real max(real part) const {
    return joined(part, [](real a, real b) { return fmax(a, b); });
  }
};

#define ALONG_ROW _Pragma("unroll 4") for (Place at = row.start; at.left > 0; row.advance(at))

// The largest element of the row, and the sum of exp(x - largest), which any NaN makes NaN.
__device__ void exponentials(const Row& row, Strided<const T, 4> x, real& largest, real& total) {
  largest = -INF;
  ALONG_ROW largest = fmax(largest, real(at(x)));
  largest = row.max(largest);
  running part = 0;
  ALONG_ROW part += exp(real(at(x)) - largest);
  total = row.sum(part);
}
"""
_PER_THREAD = 8  # elements of a row, until a block has no more threads
_LONG = 1024  # terms of one thread's sum, beyond which float32 would lose digits


def row_kernel(name: str, arrays: str, numbers: str, body: str) -> CudaKernel:
    """`arrays` reads "const T x, S out". `body` has `row`, and `ALONG_ROW` to loop with `at`."""
    parameters = ["Rows rows"]
    for each in arrays.split(","):
        kind, _, array = each.strip().rpartition(" ")
        parameters.append(f"Strided<{kind}, 4> {array}")
    parameters += [numbers] if numbers else []
    return CudaKernel(name, ", ".join(parameters), f"const Row row(rows);{body}", _PREAMBLE)


def wide_dtype(x: Array) -> Any:
    return np.float32 if x.itemsize == 2 else x.dtype


def along(x: Array, dim: int) -> Array:
    """With four dimensions, so that `Rows` finds a row for each line along `dim`."""
    shape = x.shape or (1,)
    return x.reshape(math.prod(shape[:dim]), 1, shape[dim], math.prod(shape[dim + 1 :]))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Rows:
    """How to share out the rows of `x`, which is not empty. Two dimensions are `counting` them."""

    def __init__(self, gpu: GpuBackend, x: Array, counting: Shape = (0, 3)) -> None:
        self.gpu, self.counting, self.shape = gpu, counting, x.shape
        self.shape_of_one_each = [n if dim in counting else 1 for dim, n in enumerate(x.shape)]
        steps = [abs(step) or math.inf for step in gpu.strides(x)]
        # From the outermost in memory to the innermost, so that neighbouring threads read together.
        self.lying = sorted(range(4), key=lambda dim: (x.shape[dim] > 1, -steps[dim]))
        self.order = sorted(self.lying, key=lambda dim: dim not in counting)

    def empty_like(self, dtype: Any) -> Array:
        """A new array that lies as `x` does."""
        array = self.gpu.xp.empty([self.shape[dim] for dim in self.lying], dtype=dtype)
        return array.transpose(*[self.lying.index(dim) for dim in range(4)])

    def one_each(self, dtype: Any) -> Array:
        """A new array with a number for each row."""
        return self.gpu.xp.empty(self.shape_of_one_each, dtype=dtype)

    def launch(self, kernel: CudaKernel, *arguments: Any) -> None:
        size = [self.shape[dim] for dim in self.order]
        count, length = size[0] * size[1], size[2] * size[3]
        lanes = _power_of_two(-(-length // _PER_THREAD))
        side_by_side = self.lying[-1] in self.counting  # neighbours in memory are in other rows
        if side_by_side:
            lanes = min(lanes, 1024 // min(_power_of_two(count), 8 if count < 4096 else 32))
            threads = min(1024, lanes * 32, lanes * _power_of_two(count))
        else:
            threads = lanes = min(1024, max(lanes, _power_of_two(min(length, 32))))
        threads = max(threads, 32, min(256, lanes * _power_of_two(count)))
        teams = threads // lanes
        bits = (teams, threads) if side_by_side else (1, lanes)
        rows = np.array([*size, *bits], np.int64)
        ordered = [x.transpose(*self.order) if hasattr(x, "shape") else x for x in arguments]
        blocks, is_long = -(-count // teams), length > _LONG * lanes
        kernel.launch(self.gpu, blocks, threads, rows, *ordered, IS_LONG=is_long)
