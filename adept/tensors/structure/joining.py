"""Putting tensors together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.ops import joining as ops
from adept.tensors.arguments import dimension
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _check_list(name: str, tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{name} takes a list of tensors, not {type(tensors).__name__}.")
    if not tensors:
        raise RuntimeError(f"{name} needs at least one tensor.")
    for position, item in enumerate(tensors):
        if not isinstance(item, TensorCore):
            raise TypeError(f"{name} takes tensors, but item {position} is {type(item).__name__}.")


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    _check_list("stack", tensors)
    return apply(ops.Stack(dimension(dim, tensors[0].ndim + 1)), *tensors)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they already have."""
    _check_list("cat", tensors)
    # PyTorch lets `tensor([])` start a growing tensor of any shape.
    parts = [tensor for tensor in tensors if tensor._array.shape != (0,)] or tensors
    return apply(ops.Cat(dimension(dim, parts[0].ndim)), *parts)
