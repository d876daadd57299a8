"""Flipping, rolling and repeating. These copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.devices import CPU
from adept.graph.op import ShapeError
from adept.ops.structure import reordering as ops
from adept.tensors.arguments import (
    Sizes,
    dimension,
    dimensions,
    need_tensors,
    real_dimension,
    sizes,
    sizes_once,
)
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["flip", "fliplr", "flipud", "repeat_interleave", "roll", "rot90", "tile"]


def flip(input: Tensor, *axes: Sizes, dims: Sizes | None = None) -> Tensor:
    """Reverse the order of the elements along each of `dims`."""
    need_tensors("flip", input)
    if not axes and dims is None:
        raise TypeError("flip needs the dimensions to reverse, as in flip(x, [0]).")
    given = sizes_once(axes, dims)
    return apply(ops.Flip(dimensions(given, input.ndim) if given else ()), input)


def fliplr(input: Tensor) -> Tensor:
    """Reverse the order of the columns."""
    need_tensors("fliplr", input)
    if input.ndim < 2:
        raise ShapeError(f"fliplr needs at least 2 dimensions, not shape {input._array.shape}.")
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """Reverse the order of the rows."""
    need_tensors("flipud", input)
    return flip(input, real_dimension("flipud", 0, input.ndim))


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Turn by `k` quarter turns, from the first of `dims` towards the second."""
    need_tensors("rot90", input)
    plane = [dimension(dim, input.ndim) for dim in dims]
    if len(plane) != 2 or plane[0] == plane[1]:
        raise RuntimeError(f"rot90 needs two different dimensions, not {tuple(dims)}.")
    flipped = flip(input, dims=([], plane[1:], plane, plane[:1])[k % 4])
    return flipped.transpose(*plane) if k % 2 else flipped


def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """Shift the elements along `dims`, wrapping around. With no `dims`, as if it were flat."""
    by = sizes([shifts])
    found = () if dims is None else tuple([dimension(dim, input.ndim) for dim in sizes([dims])])
    if len(by) != (len(found) or 1):
        raise RuntimeError(f"roll needs one shift per dimension, but got {shifts} for {dims}.")
    return apply(ops.Roll(by, found), input)


def repeat(input: Tensor, *times: Sizes, repeats: Sequence[int] | None = None) -> Tensor:
    """Whole copies of the tensor, side by side: so many along each dimension."""
    counts = sizes_once(times, repeats)
    if len(counts) < input.ndim or min(counts, default=0) < 0:
        raise ShapeError(
            f"repeat needs a count of 0 or more for each dimension of shape {input._array.shape}, "
            f"but got {counts}."
        )
    return apply(ops.Repeat(counts), input)


def tile(input: Tensor, *times: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """Like `repeat`, but with too few counts the first dimensions are left as they are."""
    need_tensors("tile", input)
    counts = sizes_once(times, dims)
    return repeat(input, (1,) * (input.ndim - len(counts)) + counts)


def repeat_interleave(
    input: Tensor,
    repeats: int | Tensor | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each slice along `dim` where it stands: [1, 2] becomes [1, 1, 2, 2].

    `repeats` is one count, or a tensor with one per slice. With no `dim` the tensor is flattened.
    Given only a tensor of counts, it repeats 0, 1, 2 and so on.
    """
    need_tensors("repeat_interleave", input)
    if repeats is None:
        positions = input._wrap(np.arange(input.numel()), CPU).to(input._device, input.dtype)
        input, repeats = positions, input
    if dim is None or not input.ndim:
        input = input.flatten()
    dim = dimension(dim or 0, input.ndim)
    length = input._array.shape[dim]
    counts = np.asarray(repeats.numpy(force=True) if hasattr(repeats, "numpy") else repeats)
    if counts.dtype.kind != "i" or counts.shape not in ((), (1,), (length,)) or (counts < 0).any():
        raise RuntimeError(
            f"repeat_interleave needs one count, or {length} of them, each an integer of 0 or more."
        )
    total = int(np.broadcast_to(counts, length).sum())
    if output_size not in (None, total):
        raise RuntimeError(f"output_size is {output_size}, but the repeats add up to {total}.")
    if counts.size == 1:
        return apply(ops.RepeatInterleave(counts.item(), dim), input)
    index = input._wrap(np.arange(length).repeat(counts), CPU)
    return input.index_select(dim, index.to(input._device))
