"""Functions that collapse dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.dtypes import DType
from adept.ops import reductions as ops
from adept.tensors.arguments import Dims, dimensions
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The sum over `dim`, or over everything."""
    input = input if dtype is None else input.to(dtype)
    total = apply(ops.Sum(dimensions(dim, input.ndim), keepdim), input)
    return total if dtype is None else total.to(dtype)


def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    """The average over `dim`, or over everything."""
    input = input if dtype is None else input.to(dtype)
    return apply(ops.Mean(dimensions(dim, input.ndim), keepdim), input)


class SumMethods:
    __slots__ = ()

    sum = sum
    mean = mean
