"""The coordinates of a matrix's upper or lower triangle."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType, int64
from adept.tensors.creation.leaves import dtype_or, shape_of, uploaded

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["tril_indices", "triu_indices"]


def _lower(row: int, col: int, offset: int) -> HostArray:
    rows, columns = shape_of([row, col])
    return np.tri(rows, columns, operator.index(offset), dtype=bool)


def _coordinates(mask: HostArray, dtype: DType | None, device: DeviceLike | None) -> Tensor:
    return uploaded(np.array(mask.nonzero(), dtype_or(dtype, int64).numpy), device)


def tril_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """The rows and the columns, as (2, n), of what `tril` keeps of a `row` by `col` matrix."""
    return _coordinates(_lower(row, col, offset), dtype, device)


def triu_indices(
    row: int,
    col: int,
    offset: int = 0,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """The rows and the columns, as (2, n), of what `triu` keeps of a `row` by `col` matrix."""
    return _coordinates(~_lower(row, col, offset - 1), dtype, device)
