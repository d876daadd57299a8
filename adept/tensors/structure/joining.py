"""Putting tensors together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.foreign import type_name
from adept.graph.op import ShapeError
from adept.ops.structure import joining as ops
from adept.tensors.arguments import dimension, need_tensors
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "cat", "column_stack", "concat", "concatenate",
    "dstack", "hstack", "row_stack", "stack", "vstack",
]  # fmt: skip


def _check_list(name: str, tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, list | tuple):
        raise TypeError(f"{name} takes a list of tensors, not {type_name(tensors)}.")
    if not tensors:
        raise ShapeError(f"{name} needs at least one tensor.")
    for position, item in enumerate(tensors):
        if not isinstance(item, TensorCore):
            raise TypeError(f"{name} takes tensors, but item {position} is {type_name(item)}.")


def stack(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension. `axis` is another name for `dim`."""
    _check_list("stack", tensors)
    at = dimension(dim if axis is None else axis, tensors[0].ndim + 1)
    return apply(ops.Stack(at), *tensors)


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    """Join tensors along a dimension that they already have. `axis` is another name for `dim`."""
    _check_list("cat", tensors)
    # PyTorch lets `tensor([])` start a growing tensor of any shape.
    ndim = next((x.ndim for x in tensors if x._array.shape != (0,)), None)
    if ndim is None:
        return apply(ops.Cat(0), *tensors)
    if not ndim:
        raise ShapeError("cat cannot join 0-d tensors. Use stack.")
    at = dimension(dim if axis is None else axis, ndim)
    if ndim > 1 and any(x._array.shape == (0,) for x in tensors):
        empty = list(next(x._array.shape for x in tensors if x.ndim == ndim))
        empty[at] = 0
        tensors = [x.reshape(empty) if x._array.shape == (0,) else x for x in tensors]
    return apply(ops.Cat(at), *tensors)


concat = concatenate = cat


def _padded(tensor: Tensor, ndim: int) -> Tensor:
    """`tensor` with at least `ndim` dimensions: a vector is a row, and depth comes last."""
    need_tensors(f"atleast_{ndim}d", tensor)
    shape = tensor._array.shape
    if len(shape) >= ndim:
        return tensor
    matrix = (1,) * (min(ndim, 2) - len(shape)) + shape
    return tensor.reshape(matrix + (1,) * (ndim - len(matrix)))


def _at_least(ndim: int) -> Callable[..., Any]:
    def function(*tensors: Any) -> Tensor | tuple[Tensor, ...]:
        if len(tensors) == 1 and not isinstance(tensors[0], list | tuple):
            return _padded(tensors[0], ndim)
        return tuple([_padded(x, ndim) for x in (tensors[0] if len(tensors) == 1 else tensors)])

    function.__name__ = function.__qualname__ = f"atleast_{ndim}d"
    function.__doc__ = f"Each tensor, with dimensions of size 1 added until it has {ndim}."
    return function


atleast_1d, atleast_2d, atleast_3d = _at_least(1), _at_least(2), _at_least(3)


def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors side by side: along dimension 1, or end to end if they are vectors."""
    _check_list("hstack", tensors)
    return cat([_padded(x, 1) for x in tensors], 1 if tensors[0].ndim > 1 else 0)


def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors one below another. A vector counts as a row."""
    _check_list("vstack", tensors)
    return cat([_padded(x, 2) for x in tensors], 0)


row_stack = vstack


def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors in depth, along dimension 2."""
    _check_list("dstack", tensors)
    return cat([_padded(x, 3) for x in tensors], 2)


def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors side by side. A vector counts as a column."""
    _check_list("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in tensors], 1)
