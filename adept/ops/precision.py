"""Doing float16 arithmetic in float32, as PyTorch does, so that only the result can overflow."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from adept.backend.base import Array


def widened(function: Callable[..., Array], *operands: Array) -> Array:
    """`function(*operands)`, on numbers and on arrays of one dtype."""
    for operand in operands:
        if hasattr(operand, "dtype") and operand.dtype.char != "e":
            return function(*operands)
    wide = [x.astype(np.float32) if hasattr(x, "dtype") else x for x in operands]
    return function(*wide).astype(np.float16)
