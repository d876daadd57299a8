"""Making tensors that hold one number throughout."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType, fit_number, scalar_dtype
from adept.tensors.arguments import Sizes, number
from adept.tensors.core import Operand
from adept.tensors.creation.leaves import built, dtype_or, like, shape_of
from adept.tensors.formats import MemoryFormat

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["empty", "empty_like", "full", "full_like", "ones", "ones_like", "zeros", "zeros_like"]


def full(
    size: Sizes,
    fill_value: Operand,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of shape `size`, filled with one number, whose type decides the default dtype."""
    shape, given = shape_of([size]), number(fill_value, "fill_value")
    kind = dtype_or(dtype, scalar_dtype(given))
    fill = fit_number(given, kind)
    return built(lambda xp: xp.full(shape, fill, dtype=kind.numpy), device, requires_grad)


def zeros(
    *sizes: Sizes,
    size: Sizes | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """A tensor of zeros: `zeros(2, 3)` or `zeros((2, 3))`."""
    shape, kind = shape_of(sizes, size), dtype_or(dtype)
    return built(lambda xp: xp.zeros(shape, dtype=kind.numpy), device, requires_grad)


def ones(
    *sizes: Sizes,
    size: Sizes | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones: `ones(2, 3)` or `ones((2, 3))`."""
    shape = shape_of(sizes, size)
    return full(shape, 1, dtype=dtype_or(dtype), device=device, requires_grad=requires_grad)


def full_like(
    input: Tensor,
    fill_value: Operand,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """A tensor filled with one number, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return full(input.shape, fill_value, **options)


def new_full(
    self: Tensor,
    size: Sizes,
    fill_value: Operand,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with one number, by default of this one's dtype and device."""
    return full(size, fill_value, **like(self, dtype, device, requires_grad))


def zeros_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """A tensor of zeros, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return zeros(input.shape, **options)


def new_zeros(
    self: Tensor,
    *sizes: Sizes,
    size: Sizes | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros, by default of this one's dtype and device."""
    return zeros(*sizes, size=size, **like(self, dtype, device, requires_grad))


def ones_like(
    input: Tensor,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """A tensor of ones, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return ones(input.shape, **options)


def new_ones(
    self: Tensor,
    *sizes: Sizes,
    size: Sizes | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones, by default of this one's dtype and device."""
    return ones(*sizes, size=size, **like(self, dtype, device, requires_grad))


# They start as zeros, so that stale memory never shows as NaN.
empty, empty_like, new_empty = zeros, zeros_like, new_zeros
