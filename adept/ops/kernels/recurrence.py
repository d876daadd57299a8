"""An LSTM's step: after the matrix product, all its gates in one launch.

Each operation rounds as it does in the part that it stands for, also in half precision. So a
product is written `times`, which the compiler may not fuse with a sum.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array
from adept.backend.gpu.cuda import CudaKernel, one_thread_each, replaces
from adept.ops.half import forward_for
from adept.ops.layers.recurrence import LstmStep, LstmStepBackward, StepLinear

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

_ARITHMETIC = """
using real = wide<T>;
__device__ real rounded(real x) { return T(x); }
__device__ float unfused(float a, float b) { return __fmul_rn(a, b); }
__device__ double unfused(double a, double b) { return __dmul_rn(a, b); }
__device__ real times(real a, real b) { return rounded(unfused(a, b)); }
__device__ real sigmoid(real x) { return 1 / (1 + exp(-x)); }
__device__ real through_sigmoid(real grad, real out) {
  return times(grad, times(out, rounded(1 - out)));
}
__device__ real through_tanh(real grad, real out) {
  return times(grad, rounded(1 - times(out, out)));
}
"""

_STEP = CudaKernel(
    "lstm_step",
    """Strided<const T, 2> cell, Strided<const T, 2> from_input, const T* bias,
    T* gates, T* new_hidden, T* new_cell""",  # `gates` comes with the matrix product in it
    """
    const int64 width = cell.size[1];
    FOR_EACH(i, cell.size[0] * width) {
      const int64 row = i / width, unit = i % width;
      real gate[4];  // write, keep, candidate, show
      for (int which = 0; which < 4; which++) {
        const int64 column = which * width + unit;
        T& stored = gates[row * 4 * width + column];
        const real from_hidden = bias ? real(stored) + real(bias[column]) : real(stored);
        const real total = rounded(real(from_input(row, column)) + from_hidden);
        gate[which] = stored = which == 2 ? tanh(total) : sigmoid(total);
      }
      const real next = new_cell[i] = times(gate[1], cell(row, unit)) + times(gate[0], gate[2]);
      new_hidden[i] = gate[3] * rounded(tanh(next));
    }
    """,
    _ARITHMETIC,
)

_STEP_BACKWARD = CudaKernel(
    "lstm_step_backward",
    """Strided<const T, 2> grad_hidden, Strided<const T, 2> grad_cell, Strided<const T, 2> cell,
    const T* new_cell, const T* gates, T* to_cell, T* to_gates""",
    """
    const int64 width = cell.size[1];
    FOR_EACH(i, cell.size[0] * width) {
      const int64 row = i / width, unit = i % width, at = row * 4 * width + unit;
      const real write = gates[at], keep = gates[at + width], candidate = gates[at + 2 * width];
      real grad = grad_cell.data ? real(grad_cell(row, unit)) : real(0), to_show = 0;
      if (grad_hidden.data) {
        const real above = grad_hidden(row, unit), show = gates[at + 3 * width];
        const real squashed = rounded(tanh(real(new_cell[i])));
        const real more = through_tanh(times(above, show), squashed);
        to_show = through_sigmoid(times(above, squashed), show);
        grad = grad_cell.data ? rounded(grad + more) : more;
      }
      to_gates[at] = through_sigmoid(times(grad, candidate), write);
      to_gates[at + width] = through_sigmoid(times(grad, cell(row, unit)), keep);
      to_gates[at + 2 * width] = through_tanh(times(grad, write), candidate);
      to_gates[at + 3 * width] = to_show;
      to_cell[i] = grad * keep;
    }
    """,
    _ARITHMETIC,
)


def _rows(x: Array) -> Array:
    return x if x is None or x.ndim == 2 else x[None]


@replaces(LstmStep)
def lstm_step(
    gpu: GpuBackend, op: LstmStep, cell: Array, from_input: Array, hidden: Array, weight: Array,
    bias: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    # In half precision the product is not always rounded before the bias is added.
    early, bias = (bias, None) if weight.itemsize == 2 else (None, bias)
    gates = forward_for(StepLinear(), [weight])(gpu.xp, hidden, weight, early)
    new = [gpu.xp.empty(cell.shape, dtype=cell.dtype) for _ in op.outputs]
    _STEP.launch(
        gpu, *one_thread_each(cell.size), _rows(cell), _rows(from_input), bias, gates, *new
    )
    return new[0], new[1], gates


@replaces(LstmStepBackward)
def lstm_step_backward(
    gpu: GpuBackend, op: LstmStepBackward, grad_hidden: Array, grad_cell: Array, cell: Array,
    new_cell: Array, gates: Array, weight: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    to_cell, to_gates = (gpu.xp.empty(x.shape, dtype=x.dtype) for x in (cell, gates))
    given = *map(_rows, (grad_hidden, grad_cell, cell)), new_cell, gates
    _STEP_BACKWARD.launch(gpu, *one_thread_each(cell.size), *given, to_cell, to_gates)
    return to_cell, to_gates, op.to_hidden(gpu.xp, to_gates, weight)
