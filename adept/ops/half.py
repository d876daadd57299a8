"""float16 overflows early and rounds coarsely, so fused ops work in float32 and round once."""

from __future__ import annotations

from adept.backend.base import Array


def widened(x: Array) -> Array:
    """`x`, in float32 if it is float16."""
    return x.astype("float32") if x.dtype.kind == "f" and x.dtype.itemsize == 2 else x


def narrowed(result: Array, like: Array) -> Array:
    """`result`, back in the dtype of the operand `like`."""
    return result if result.dtype == like.dtype else result.astype(like.dtype)
