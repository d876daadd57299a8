"""Arrays in host memory, through NumPy."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy import ndarray

from adept.backend import dlpack
from adept.backend.array_api import GENERAL, SPECIAL, UFUNCS
from adept.backend.base import Array, Backend, HostArray, Shape

# NumPy keeps its error state in a context variable. Running in a copy of this context silences
# its warnings at a fraction of the cost of entering `np.errstate` for each op.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")

# glibc hands large blocks back to the system as they are freed, so each training step would fault
# all its pages in again. Freeing one block of just under 32 MiB teaches it to keep blocks up to
# that size for reuse. Its pages are never touched, and other allocators take no notice.
np.empty(31 * 2**20, dtype=np.uint8)


def _special(name: str) -> Callable[..., HostArray]:
    def function(x: HostArray, *others: HostArray) -> HostArray:
        from scipy import special  # slow to import, and most programs never need it

        return np.asarray(getattr(special, name)(x, *others), dtype=x.dtype)

    return function


def _as_strided(x: HostArray, shape: Shape, strides: Shape, offset: int) -> HostArray:
    in_bytes = [stride * x.itemsize for stride in strides]
    if x.flags.c_contiguous:
        return ndarray(shape, x.dtype, x, offset * x.itemsize, in_bytes)
    return np.lib.stride_tricks.as_strided(x, shape, in_bytes)


_ones = functools.lru_cache(maxsize=16)(np.ones)


def column_sums(x: HostArray) -> HostArray:
    """Of a matrix of float32 or float64. `sum` pays for each row, and a product does not."""
    is_plain = x.flags.c_contiguous and x.shape[1] > 1 and len(x) <= 2**14
    sums: HostArray = _ones(len(x), x.dtype).dot(x) if is_plain else x.sum(axis=0)
    return sums


class CpuBackend(Backend):
    xp = SimpleNamespace(
        **{name: getattr(np, name) for name in UFUNCS + GENERAL},
        **{name: _special(name) for name in SPECIAL},
        add_at=np.add.at,
        as_strided=_as_strided,
        to_host=np.asarray,
        inv=np.linalg.inv,
        solve=np.linalg.solve,
        slogdet=np.linalg.slogdet,
        cholesky=np.linalg.cholesky,
    )

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        result = QUIET.copy().run(function, self.xp, *args)
        if type(result) is ndarray:
            return result
        # NumPy hands back scalars from 0-d arithmetic.
        if isinstance(result, np.generic):
            return np.asarray(result)
        if type(result) is tuple:
            return tuple([np.asarray(r) if isinstance(r, np.generic) else r for r in result])
        return result

    run_fused = run

    def upload(self, host: HostArray) -> Array:
        return host

    def download(self, array: Array) -> HostArray:
        return np.asarray(array)

    def from_dlpack(self, source: Any) -> Array:
        return dlpack.to_numpy(source)

    def compact(self, array: Array) -> Array:
        return array if array.base is None else super().compact(array)

    def allocation(self, array: Array) -> tuple[int, int]:
        owner, base = array, array.base
        while base is not None:  # other objects may stand between a view and its array
            if type(base) is ndarray:
                owner = base
            base = getattr(base, "base", None)
        return id(owner), owner.nbytes
