"""Softmax and log-softmax, there and back, in one launch each."""

from __future__ import annotations

from adept.backend.base import Array
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import CudaKernel, replaces
from adept.ops.kernels.rows import Rows, along, row_kernel
from adept.ops.reductions.softmax import LogSoftmax, LogSoftmaxBackward, Softmax, SoftmaxBackward

SOFTMAX = row_kernel(
    "softmax",
    "const T x, T out",
    "bool in_logs",
    """
    real largest, total;
    exponentials(row, x, largest, total);
    const real log_total = log(total);
    ALONG_ROW {
      const real shifted = real(at(x)) - largest;
      at(out) = in_logs ? shifted - log_total : exp(shifted) / total;
    }""",
)
SOFTMAX_BACKWARD = row_kernel(
    "softmax_backward",
    "const T y, const T g, T out",
    "bool in_logs",
    """
    running part = 0;
    ALONG_ROW part += in_logs ? real(at(g)) : real(at(g)) * real(at(y));
    const real total = row.sum(part);
    ALONG_ROW {
      const real result = at(y), grad = at(g);
      at(out) = in_logs ? grad - exp(result) * total : (grad - total) * result;
    }""",
)


def _launch(gpu: GpuBackend, kernel: CudaKernel, dim: int, in_logs: bool, *arrays: Array) -> Array:
    first = arrays[0]
    if not first.size or any(each.shape != first.shape for each in arrays):
        return None
    lines = [along(each, dim) for each in arrays]
    rows = Rows(gpu, lines[0])
    out = rows.empty_like(first.dtype)
    rows.launch(kernel, *lines, out, in_logs)
    return out.reshape(first.shape)


@replaces(Softmax)
@replaces(LogSoftmax)
def softmax(gpu: GpuBackend, op: Softmax | LogSoftmax, x: Array) -> Array:
    return _launch(gpu, SOFTMAX, op.dim, isinstance(op, LogSoftmax), x)


@replaces(SoftmaxBackward)
@replaces(LogSoftmaxBackward)
def softmax_backward(
    gpu: GpuBackend, op: SoftmaxBackward | LogSoftmaxBackward, g: Array, y: Array
) -> Array:
    return _launch(gpu, SOFTMAX_BACKWARD, op.dim, isinstance(op, LogSoftmaxBackward), y, g)
