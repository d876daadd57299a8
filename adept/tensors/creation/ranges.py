"""Making ranges and grids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend import dtypes
from adept.backend.base import Array, ArrayModule, HostArray
from adept.backend.devices import CPU, DeviceLike
from adept.backend.dtypes import DType
from adept.tensors.arguments import need_tensors, number
from adept.tensors.core import Operand
from adept.tensors.creation.leaves import built, dtype_or, shape_of, uploaded

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["arange", "eye", "linspace", "logspace", "meshgrid"]


def arange(
    start: Operand = 0,
    end: Operand | None = None,
    step: Operand = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The numbers from `start` up to but not including `end`. `arange(n)` counts from 0.

    The dtype is int64 if all three are integers, else the default float.
    """
    if end is None:
        start, end = 0, start
    first, stop, stride = number(start, "start"), number(end, "end"), number(step, "step")
    if stride == 0 or not all(map(math.isfinite, (first, stop, stride))):
        raise RuntimeError("arange needs finite bounds, and a step other than 0.")
    if (stop - first) * stride < 0:
        raise RuntimeError(f"arange cannot get from {first} to {stop} in steps of {stride}.")
    whole = all(isinstance(each, int) for each in (first, stop, stride))
    kind = dtype_or(dtype, dtypes.int64 if whole else None)
    count = -((first - stop) // stride) if whole else math.ceil((stop - first) / stride)
    if not kind.is_floating_point:
        if abs(stride) < 1:
            raise ValueError(f"A step of {stride} needs a floating-point dtype, not {kind.name}.")
        first, stride = int(first), int(stride)

    def build(xp: ArrayModule) -> Array:
        counted = xp.arange(
            count, dtype=np.int64 if whole or not kind.is_floating_point else np.float64
        )
        return (counted * stride + first).astype(kind.numpy)

    return built(build, device, requires_grad)


def _spaced(start: Operand, end: Operand, steps: int) -> HostArray:
    (count,) = shape_of([steps])
    first, last = number(start, "start"), number(end, "end")
    spaced: HostArray = CPU._backend.run(lambda xp: np.linspace(first, last, count))
    return spaced


def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    host = CPU._backend.cast(_spaced(start, end, steps), dtype_or(dtype).numpy)
    return uploaded(host, device, requires_grad)


def logspace(
    start: Operand,
    end: Operand,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`base` to the power of each of `linspace(start, end, steps)`."""
    powers = CPU._backend.run(lambda xp: base ** _spaced(start, end, steps))
    return uploaded(CPU._backend.cast(powers, dtype_or(dtype).numpy), device, requires_grad)


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A matrix of `n` rows and `m` columns (by default `n`), with ones on its diagonal."""
    rows, columns = shape_of([n, n if m is None else m])
    kind = dtype_or(dtype)
    return built(lambda xp: xp.eye(rows, columns, dtype=kind.numpy), device, requires_grad)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """Coordinate grids, one for each 1-d tensor, which is repeated along the other dimensions.

    With `indexing="ij"`, the default, dimension k follows tensor k. "xy" swaps the first two.
    """
    axes = [x for given in tensors for x in (given if isinstance(given, Sequence) else [given])]
    need_tensors("meshgrid", *axes)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid's indexing is 'ij' or 'xy', not {indexing!r}.")
    if not axes or any(axis.ndim > 1 for axis in axes):
        raise RuntimeError("meshgrid takes one or more tensors, each 0-d or 1-d.")
    if len({(axis.dtype, axis.device) for axis in axes}) > 1:
        raise RuntimeError("meshgrid needs tensors of one dtype, on one device.")
    order = list(range(len(axes)))
    if indexing == "xy":
        order[:2] = reversed(order[:2])
    shape = [axes[at].numel() for at in order]
    return tuple(
        axis.reshape([axis.numel() if each == at else 1 for each in order]).expand(shape)
        for at, axis in enumerate(axes)
    )
