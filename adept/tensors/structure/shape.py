"""Functions that rearrange a tensor. Most return views, exactly where PyTorch does."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.graph.state import unobserved
from adept.ops.structure import shape as ops
from adept.tensors import arguments
from adept.tensors.arguments import (
    Dims,
    Sizes,
    dimension,
    dimensions,
    need_tensors,
    real_dimension,
    sizes,
    sizes_once,
)
from adept.tensors.core import Size
from adept.tensors.dispatch import apply
from adept.tensors.formats import MemoryFormat, channels_last, channels_last_3d
from adept.tensors.memory.layout import layout

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "flatten", "moveaxis", "movedim",
    "permute", "ravel", "reshape", "squeeze", "swapaxes", "swapdims", "t", "transpose", "unflatten",
    "unsqueeze",
]  # fmt: skip


@functools.lru_cache(maxsize=256)
def _resolve(count: int, shape: Shape) -> Shape | None:
    """`shape`, with a -1 replaced by the size that gives it `count` elements. None if none does."""
    if shape.count(-1) == 1:
        known = -math.prod(shape)
        if known > 0:
            shape = tuple([count // known if size == -1 else size for size in shape])
    return shape if math.prod(shape) == count and min(shape, default=0) >= 0 else None


def _fill_in(input: Tensor, shape: Shape) -> Shape:
    filled = _resolve(input._array.size, shape)
    if filled is None:
        raise ShapeError(
            f"reshape cannot turn shape {input._array.shape}, which has {input._array.size} "
            f"elements, into shape {shape}."
        )
    return filled


def _can_view(input: Tensor, shape: Shape) -> bool:
    strided = layout(input)
    try:
        return strided is None or strided.reshape(shape, copy=False) is not None
    except ValueError:
        return False


def reshape(input: Tensor, *sizes: Sizes, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape; one size may be -1. A view where possible."""
    need_tensors("reshape", input)
    wanted = _fill_in(input, sizes_once(sizes, shape))
    op = ops.Reshape(wanted) if _can_view(input, wanted) else ops.ReshapeCopy(wanted)
    return apply(op, input)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of `other`."""
    need_tensors("reshape_as", other)
    return reshape(input, other._array.shape)


def view(input: Tensor, *shape: Sizes, size: Sequence[int] | None = None) -> Tensor:
    """Like `reshape`, but always a view: it raises where `reshape` would copy."""
    wanted = _fill_in(input, sizes_once(shape, size))
    if not _can_view(input, wanted):
        raise RuntimeError(
            f"view cannot show this non-contiguous tensor of shape {input._array.shape} as "
            f"{wanted}. Use .reshape(...), or .contiguous() first."
        )
    return apply(ops.ViewShape(wanted), input)


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, with the shape of `other`."""
    need_tensors("view_as", other)
    return view(input, other._array.shape)


def is_contiguous(input: Tensor, *, memory_format: MemoryFormat = None) -> bool:
    """Whether the elements lie in order with no gaps, which a transpose or a slice may undo."""
    if memory_format in (channels_last, channels_last_3d):
        ndim = 4 if memory_format is channels_last else 5
        with unobserved():
            return input.ndim == ndim and is_contiguous(input.movedim(1, -1))
    strided = layout(input)
    return strided is None or strided.flags.c_contiguous


def contiguous(input: Tensor, *, memory_format: MemoryFormat = None) -> Tensor:
    """The tensor itself if it is contiguous, else a copy that is."""
    return input if is_contiguous(input) else apply(ops.Contiguous(), input)


def stride(input: Tensor, dim: int | None = None) -> Shape | int:
    """How many elements apart the neighbours along each dimension, or along `dim`, lie."""
    strided, shape = layout(input), input._array.shape
    if strided is None:
        strides = tuple([math.prod(shape[at + 1 :]) for at in range(len(shape))])
    else:
        strides = strided.strides
    return strides if dim is None else strides[dimension(dim, len(shape))]


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one. A view where possible."""
    need_tensors("flatten", input)
    shape = input._array.shape
    start, end = dimension(start_dim, len(shape)), dimension(end_dim, len(shape))
    if start > end:
        raise RuntimeError("flatten needs start_dim to come no later than end_dim.")
    if start == end and shape:
        return input
    wanted = (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])
    op = ops.Flatten(wanted) if _can_view(input, wanted) else ops.FlattenCopy(wanted)
    return apply(op, input)


def ravel(input: Tensor) -> Tensor:
    """All the elements in one dimension. A view if `input` is contiguous."""
    need_tensors("ravel", input)
    op = ops.Flatten if is_contiguous(input) else ops.FlattenCopy
    return apply(op((input._array.size,)), input)


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split dimension `dim` into several of these sizes; one may be -1."""
    need_tensors("unflatten", input)
    shape = input._array.shape
    at = real_dimension("unflatten", dim, len(shape))
    parts = _resolve(shape[at], arguments.sizes(sizes))
    if not parts:
        raise ShapeError(
            f"unflatten cannot split dimension {at} of shape {shape} into {tuple(sizes)}."
        )
    return apply(ops.Reshape((*shape[:at], *parts, *shape[at + 1 :])), input)


def squeeze(input: Tensor, dim: Dims = None, *more: int) -> Tensor:
    """Drop the dimensions of size 1: all of them, or those among `dim`."""
    need_tensors("squeeze", input)
    listed = sizes((dim, *more)) if more else dim
    dims = () if listed in ((), []) else dimensions(listed, input.ndim)
    kept = [size for at, size in enumerate(input._array.shape) if size != 1 or at not in dims]
    return apply(ops.Squeeze(tuple(kept)), input)


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Add a dimension of size 1 at `dim`."""
    need_tensors("unsqueeze", input)
    shape = input._array.shape
    at = dimension(dim, len(shape) + 1)
    return apply(ops.Unsqueeze((*shape[:at], 1, *shape[at:])), input)


def permute(input: Tensor, *order: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Put the dimensions in another order."""
    need_tensors("permute", input)
    given = sizes_once(order, dims)
    found = tuple([dimension(dim, input.ndim) for dim in given])
    if sorted(found) != list(range(input.ndim)):
        raise ShapeError(
            f"permute needs each dimension of shape {input._array.shape} once, but got {given}."
        )
    return apply(ops.Permute(found), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    need_tensors("transpose", input)
    return apply(ops.Transpose(dimension(dim0, input.ndim), dimension(dim1, input.ndim)), input)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """Swap two dimensions: NumPy's name for `transpose`."""
    need_tensors("swapaxes", input)
    return transpose(input, axis0, axis1)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a 0-d tensor stays as it is."""
    need_tensors("t", input)
    if input.ndim > 2:
        raise RuntimeError(
            f"t takes at most 2 dimensions, not shape {input._array.shape}. "
            "Use .transpose(dim0, dim1)."
        )
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    """Move dimensions to new positions. The others keep their order."""
    need_tensors("movedim", input)
    ndim = input.ndim
    moved, places = ([dimension(d, ndim) for d in sizes([dims])] for dims in (source, destination))
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise RuntimeError(
            f"movedim needs as many sources as destinations, and none twice, but got {source} "
            f"and {destination}."
        )
    order = [dim for dim in range(ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved)):
        order.insert(place, dim)
    return apply(ops.Permute(tuple(order[:ndim])), input)


swapdims, moveaxis = transpose, movedim


def expand(input: Tensor, *shape: Sizes, size: Sequence[int] | None = None) -> Tensor:
    """Repeat dimensions of size 1 without copying; -1 keeps a size."""
    wanted, own = sizes_once(shape, size), input._array.shape
    added = len(wanted) - len(own)
    if added >= 0 and -1 in wanted:
        wanted = (*wanted[:added], *(o if w == -1 else w for o, w in zip(own, wanted[added:])))
    return apply(ops.Expand(wanted), input)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of `other`."""
    need_tensors("expand_as", other)
    return expand(input, other._array.shape)


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Repeat dimensions of size 1 without copying: NumPy's name for `expand`."""
    need_tensors("broadcast_to", input)
    return expand(input, size)


def broadcast_shapes(*shapes: Sizes) -> Size:
    """The shape that tensors of these shapes have once they are broadcast together."""
    listed = [sizes([shape]) for shape in shapes]
    try:
        return Size(np.broadcast_shapes(*listed))
    except ValueError:
        raise ShapeError(
            f"Shapes {', '.join(map(str, listed))} do not broadcast. "
            "Counted from the right, sizes must be equal or 1."
        ) from None


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    need_tensors("broadcast_tensors", *tensors)
    shape = broadcast_shapes(*[tensor._array.shape for tensor in tensors])
    return tuple([expand(tensor, shape) for tensor in tensors])


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Windows of `size` elements, `step` apart, along `dimension`; each is in a new last one."""
    at, (size, step) = arguments.dimension(dimension, input.ndim), sizes((size, step))
    length = input._array.shape[at] if input.ndim else 1
    if not 0 <= size <= length or step < 1:
        raise RuntimeError(
            f"unfold needs a size from 0 to {length} and a positive step, not {size} and {step}."
        )
    if not input.ndim:
        return unsqueeze(input, 0)[:size]
    return apply(ops.Unfold(at, size, step), input)


def reverse_dimensions(input: Tensor) -> Tensor:
    """The tensor with its dimensions reversed."""
    return transpose(input, 0, 1) if input.ndim == 2 else permute(input, [*range(input.ndim)][::-1])


def transpose_matrices(input: Tensor) -> Tensor:
    """The tensor with its last two dimensions swapped."""
    return transpose(input, -2, -1)
