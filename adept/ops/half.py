"""float16 overflows at 65504 and its sums stall at 2048, so ops work in float32 and round once."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from adept.backend.base import Array

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def wide(x: Array) -> Array:
    """`x`, in float32 if it is float16."""
    return x.astype("float32") if x.dtype.char == "e" else x


def narrow(result: Array, like: Array) -> Array:
    """Undo `wide`, for a result of the operand `like`."""
    is_wide = result.dtype != like.dtype and like.dtype.kind == "f"
    return result.astype(like.dtype) if is_wide else result


def wide_tensor(tensor: Tensor) -> Tensor:
    """`wide`, for use in a derivative. The engine casts the gradient back."""
    return tensor.float() if tensor._array.dtype.char == "e" else tensor


def in_float32(function: Callable[..., Array], *operands: Array) -> Array:
    """`function(*operands)` between `wide` and `narrow`, on numbers and arrays of one dtype."""
    for operand in operands:
        if hasattr(operand, "dtype") and operand.dtype.char != "e":
            return function(*operands)
    return function(*[wide(x) if hasattr(x, "dtype") else x for x in operands]).astype("float16")
