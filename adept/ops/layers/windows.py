"""What convolution and pooling share: a window that slides over the spatial dimensions.

Convolution and max pooling work with the batch as the last dimension in memory, so that each slice
that the window takes is made of long runs of adjacent numbers. Their results are views in the usual
order. NumPy keeps an array's order in memory, so between layers nothing is rearranged.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

from adept.backend.base import Array, ArrayModule, Shape


def batch_last(xp: ArrayModule, x: Array, spatial: int) -> Array:
    """(N, C, *sizes) or (C, *sizes) as a contiguous (C, *sizes, N)."""
    moved = x[..., None] if x.ndim == spatial + 1 else x.transpose(*range(1, x.ndim), 0)
    return xp.ascontiguousarray(moved)


def batch_first(x: Array, like: Array) -> Array:
    """Undo `batch_last`, for a result that has a batch if `like` has."""
    return x[..., 0] if like.ndim < x.ndim else x.transpose(x.ndim - 1, *range(x.ndim - 1))


def adaptive_ends(xp: ArrayModule, length: int, count: int) -> tuple[Array, Array]:
    """As columns, the first and last positions of `count` windows that together cover `length`."""
    edges = xp.arange(count)[:, None] * length
    return edges // count, (edges + length - 1) // count


class Tap(NamedTuple):
    """One element of the window, as the window slides. Padding is left out."""

    position: Shape  # in the window
    reads: tuple[Any, ...]  # the slice of the batch-last input that it passes over
    feeds: tuple[Any, ...]  # the slice of the batch-last output that it has a part in


@functools.lru_cache(maxsize=256)
def taps(
    size: Shape, out_size: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> tuple[Tap, ...]:
    """The window's elements that ever meet the input, in row-major order."""
    along = [_slices(*each) for each in zip(size, out_size, kernel, stride, padding, dilation)]
    found = []
    for combination in itertools.product(*along):
        position, reads, feeds = zip(*combination)
        found.append(Tap(position, (slice(None), *reads), (slice(None), *feeds)))
    return tuple(found)


def _slices(
    size: int, out_size: int, kernel: int, stride: int, padding: int, dilation: int
) -> list[tuple[int, slice, slice]]:
    found = []
    for position in range(kernel):
        offset = position * dilation - padding  # output i reads input i * stride + offset
        first, last = max(0, -(offset // stride)), min(out_size - 1, (size - 1 - offset) // stride)
        if first <= last:
            reads = slice(first * stride + offset, last * stride + offset + 1, stride)
            found.append((position, reads, slice(first, last + 1)))
    return found
