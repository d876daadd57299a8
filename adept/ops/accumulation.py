"""Adding up many numbers accurately and quickly: helpers for the ops that work along dimensions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def wide(x: Array) -> Array:
    """`x`, as float32 if it is float16, whose sums stall at 2048 and overflow at 65504."""
    return x.astype("float32") if x.dtype.char == "e" else x


def widened(tensor: Tensor) -> Tensor:
    """`wide`, for use in a derivative. The engine casts the gradient back."""
    return tensor.float() if tensor._array.dtype.char == "e" else tensor


def narrow(result: Array, like: Array) -> Array:
    """Undo `wide`."""
    return result.astype(like.dtype) if like.dtype.char == "e" else result


def at_least_1d(x: Array) -> Array:
    """A 0-d array as one element along dimension 0, which is how PyTorch treats it."""
    return x if x.ndim else x.reshape(1)


def _has_short_rows(x: Array, dims: tuple[int, ...]) -> bool:
    """Whether `einsum` beats `sum`, which pays for each row but rounds less on long ones."""
    on_cpu = isinstance(x, np.ndarray)
    return on_cpu and x.size > 2048 and dims == (x.ndim - 1,) and x.shape[-1] <= 512


def total(xp: ArrayModule, x: Array, dims: tuple[int, ...], keepdim: bool = True) -> Array:
    """The sum of a float32 or float64 array."""
    if _has_short_rows(x, dims):
        sums = xp.einsum("...i->...", x)
        return sums[..., None] if keepdim else sums
    return x.sum(axis=dims, keepdims=keepdim)


def total_of_products(
    xp: ArrayModule, a: Array, b: Array, dims: tuple[int, ...], keepdim: bool = True
) -> Array:
    """`total(a * b)`, if possible without storing the products."""
    if _has_short_rows(a, dims):
        sums = xp.einsum("...i,...i->...", a, b)
        return sums[..., None] if keepdim else sums
    return (a * b).sum(axis=dims, keepdims=keepdim)
