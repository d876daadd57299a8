"""The draws that a GPU makes itself. Each fills `out` with what its namesake in `draws` gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array
from adept.backend.dtypes import from_numpy_dtype
from adept.backend.gpu.uniform import UniformKernel
from adept.tensors.creation.draws import check_probability, check_range, drawn_as
from adept.tensors.creation.generator import Generator, stream

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

_UNIFORM = UniformKernel(
    "uniform",
    "T* out, double scale, double low, double least, double excluded",
    """
    const T drawn = stretched(u, wide<T>(scale), wide<T>(low));
    out[i] = wide<T>(drawn) >= wide<T>(excluded) ? T(least) : drawn;
    """,
)
_COINS = UniformKernel("coins", "T* out, double p", "out[i] = T(u < float(p));")
_KEPT = UniformKernel("dropout_mask", "bool* out, double p", "out[i] = u >= float(p);")


def uniform(
    gpu: GpuBackend, out: Array, generator: Generator | None, low: float, high: float
) -> None:
    check_range(low, high)
    kind = drawn_as(from_numpy_dtype(out.dtype))
    ends = np.array([low, high], out.dtype)
    # The host compares bfloat16 with a float that has not been rounded.
    excluded = float(ends[1]) if (ends >= high)[1] else high
    _UNIFORM.launch(gpu, stream(generator), kind, out, high - low, low, float(ends[0]), excluded)


def coins(gpu: GpuBackend, out: Array, generator: Generator | None, p: float) -> None:
    check_probability(p)
    _COINS.launch(gpu, stream(generator), np.float32, out, p)


def kept(gpu: GpuBackend, out: Array, generator: Generator | None, p: float) -> None:
    _KEPT.launch(gpu, stream(generator), np.float32, out, p)
