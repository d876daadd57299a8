"""Turning Python and NumPy data into an array of our own."""

from __future__ import annotations

from typing import Any

import numpy as np

from adept.backend.base import HostArray
from adept.backend.dtypes import (
    INTEGER,
    DType,
    from_numpy_dtype,
    get_default_dtype,
    is_floating,
    is_real,
)
from adept.tensors.conversion import to_host
from adept.tensors.core import TensorCore


def host_array(data: Any, dtype: DType | None) -> HostArray:
    """A copy of `data`. Without `dtype`, Python floats become the default float, as in PyTorch."""
    kinds: set[Any] = set()
    unwrapped = _unwrap(data, kinds)
    try:
        array = np.array(unwrapped, order="C")
    except ValueError as error:
        raise ValueError(f"A tensor needs rows of equal length: {error}") from None
    if not is_real(array.dtype):
        raise TypeError(
            f"A tensor holds real numbers, but this {type(data).__name__} holds {array.dtype}."
        )
    if dtype is None:
        typed = [kind for kind in kinds if is_floating(kind)]
        if is_floating(array.dtype) and (not typed or array.dtype not in typed):
            dtype = get_default_dtype()
        else:
            dtype = from_numpy_dtype(array.dtype.newbyteorder("="))
    if not kinds and dtype._category == INTEGER and array.dtype != dtype.numpy and array.size:
        _check_range(array, dtype)
    with np.errstate(all="ignore"):
        return array.astype(dtype.numpy, copy=False)


def check_nothing_masked(data: Any) -> None:
    if type(data) is not np.ndarray and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise TypeError("A tensor has no mask. Say what goes under it, with array.filled(value).")


def _check_range(array: HostArray, dtype: DType) -> None:
    """Numbers that were written out must fit. A cast from an array wraps, as in PyTorch."""
    limits = np.iinfo(dtype.numpy)
    lowest = limits.min or -limits.max  # so -1 may stand for 255
    for number in (array.min().item(), array.max().item()):
        if not lowest <= number <= limits.max:
            raise RuntimeError(f"{number} does not fit in {dtype.name}. Use a wider dtype.")


def _is_one_number(item: Any) -> bool:
    return isinstance(item, TensorCore) and item._array.size == 1


def _unwrap(data: Any, kinds: set[Any]) -> Any:
    """`data` with its tensors as arrays. Notes the dtypes of whatever in it has one."""
    if isinstance(data, list | tuple):
        if set(map(type, data)) <= {float, int, bool}:
            return data
        # As in PyTorch, a tensor of one element counts as a number here, whatever its shape.
        return [
            _unwrap(item, kinds).reshape(()) if _is_one_number(item) else _unwrap(item, kinds)
            for item in data
        ]
    if isinstance(data, TensorCore):
        tensor: Any = data
        data = to_host(tensor, "tensor")
    elif not isinstance(data, np.generic) and isinstance(data, int | float | range):
        return data
    check_nothing_masked(data)
    array = np.asarray(memoryview(data) if type(data) is bytes else data)
    kinds.add(array.dtype.newbyteorder("="))
    return array
