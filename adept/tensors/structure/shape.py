"""Functions that rearrange a tensor. Most return views, exactly where PyTorch does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.ops import shape as ops
from adept.tensors.arguments import Dims, Sizes, dimension, dimensions, sizes
from adept.tensors.dispatch import apply
from adept.tensors.writes import layout

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _fill_in(input: Tensor, shape: Shape) -> Shape:
    """`shape`, with a -1 replaced by the size that makes it fit."""
    count = input._array.size
    known = math.prod([size for size in shape if size != -1])
    filled = shape
    if shape.count(-1) == 1 and known > 0:
        filled = tuple([count // known if size == -1 else size for size in shape])
    if min(filled, default=0) < 0 or math.prod(filled) != count:
        raise ShapeError(
            f"reshape cannot turn shape {input._array.shape}, which has {count} elements, "
            f"into shape {shape}."
        )
    return filled


def _can_view(input: Tensor, shape: Shape) -> bool:
    strided = layout(input)
    try:
        return strided is None or strided.reshape(shape, copy=False) is not None
    except ValueError:
        return False


def reshape(input: Tensor, *sizes_: Sizes, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape; one size may be -1. A view where possible."""
    wanted = _fill_in(input, sizes(sizes_ if shape is None else shape))
    op = ops.Reshape(wanted) if _can_view(input, wanted) else ops.ReshapeCopy(wanted)
    return apply(op, input)


def view(input: Tensor, *shape: Sizes) -> Tensor:
    """Like `reshape`, but always a view: it raises where `reshape` would copy."""
    wanted = _fill_in(input, sizes(shape))
    if not _can_view(input, wanted):
        raise RuntimeError(
            f"view cannot show this non-contiguous tensor of shape {input._array.shape} as "
            f"{wanted}. Use .reshape(...), or .contiguous() first."
        )
    return apply(ops.Reshape(wanted), input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape = input._array.shape
    start, end = dimension(start_dim, len(shape)), dimension(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten needs start_dim to come no later than end_dim.")
    return reshape(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    dims = dimensions(dim, input.ndim)
    kept = [size for at, size in enumerate(input._array.shape) if size != 1 or at not in dims]
    return apply(ops.Reshape(tuple(kept)), input)


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Add a dimension of size 1 at `dim`."""
    shape = input._array.shape
    at = dimension(dim, len(shape) + 1)
    return apply(ops.Reshape((*shape[:at], 1, *shape[at:])), input)


def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Put the dimensions in another order."""
    given = sizes(order if dims is None else dims)
    found = tuple([dimension(dim, input.ndim) for dim in given])
    if sorted(found) != list(range(input.ndim)):
        raise ShapeError(
            f"permute needs each dimension of shape {input._array.shape} once, but got {given}."
        )
    return apply(ops.Permute(found), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    return apply(ops.Transpose(dimension(dim0, input.ndim), dimension(dim1, input.ndim)), input)


def expand(input: Tensor, *shape: Sizes) -> Tensor:
    """Repeat dimensions of size 1 without copying; -1 keeps a size."""
    wanted, own = sizes(shape), input._array.shape
    added = len(wanted) - len(own)
    if added >= 0 and -1 in wanted:
        wanted = (*wanted[:added], *(o if w == -1 else w for o, w in zip(own, wanted[added:])))
    return apply(ops.Expand(wanted), input)


def _reverse_dimensions(input: Tensor) -> Tensor:
    """The tensor with its dimensions reversed."""
    return transpose(input, 0, 1) if input.ndim == 2 else permute(input, [*range(input.ndim)][::-1])


def _transpose_matrices(input: Tensor) -> Tensor:
    """The tensor with its last two dimensions swapped."""
    return transpose(input, -2, -1)


class ShapeMethods:
    __slots__ = ()

    reshape = reshape
    view = view
    flatten = flatten
    squeeze = squeeze
    unsqueeze = unsqueeze
    permute = permute
    transpose = transpose
    expand = expand
    if TYPE_CHECKING:
        T: Tensor
        mT: Tensor
    else:
        T = property(_reverse_dimensions)
        mT = property(_transpose_matrices)
