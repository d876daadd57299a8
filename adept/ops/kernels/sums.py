"""Sums down long columns, as in a bias's gradient. CuPy gives each 32 columns only 512 threads."""

from __future__ import annotations

import math

from adept.backend.base import Array
from adept.backend.dtypes import is_floating
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import is_contiguous, replaces
from adept.ops.kernels.rows import Rows, along, row_kernel
from adept.ops.reductions.sums import Sum

SUM = row_kernel(
    "sum",
    "const T x, T out",
    "",
    """
    running part = 0;
    ALONG_ROW part += real(at(x));
    const real total = row.sum(part);
    if (row.leads) row(out) = total;""",
)
_SHORTEST = 256


@replaces(Sum)
def column_sums(gpu: GpuBackend, op: Sum, x: Array) -> Array:
    leading = len(op.dims)
    height, kept = math.prod(x.shape[:leading]), x.shape[leading:]
    if height < _SHORTEST or math.prod(kept) < 2 or op.dims != tuple(range(leading)):
        return None
    if not (is_floating(x.dtype) and is_contiguous(gpu, x)):
        return None
    columns = along(x.reshape(height, -1), 0)
    rows = Rows(gpu, columns)
    out = rows.one_each(x.dtype)
    rows.launch(SUM, columns, out)
    return out.reshape((1,) * (leading * op.keepdim) + kept)
