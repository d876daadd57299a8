"""What the ops that work along dimensions share: quick sums, and positions."""

from __future__ import annotations

import math

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.cpu import column_sums


def at_least_1d(x: Array) -> Array:
    """A 0-d array as one element along dimension 0, which is how PyTorch treats it."""
    return x if x.ndim else x.reshape(1)


def positions(xp: ArrayModule, shape: Shape, dim: int) -> Array:
    """Each element's index along `dim`, in a shape that broadcasts to `shape`."""
    return xp.arange(shape[dim]).reshape(shape[dim], *[1] * (len(shape) - dim - 1))


def coordinates(xp: ArrayModule, index: Array, dim: int) -> tuple[Array, ...]:
    """For each element of `index`, its own position with that along `dim` replaced by it."""
    return tuple(index if at == dim else positions(xp, index.shape, at) for at in range(index.ndim))


def _has_short_rows(x: Array, dims: tuple[int, ...]) -> bool:
    """Whether `einsum` beats `sum`, which pays for each row but rounds less on long ones."""
    on_cpu = isinstance(x, np.ndarray)
    return on_cpu and x.size > 2048 and dims == (x.ndim - 1,) and x.shape[-1] <= 512


def _is_over_rows(x: Array, dims: tuple[int, ...]) -> bool:
    """Whether the sum is like that for a bias's gradient, on the CPU."""
    is_plain = isinstance(x, np.ndarray) and x.flags.c_contiguous
    return is_plain and 0 < len(dims) < x.ndim and dims == tuple(range(len(dims)))


def total(xp: ArrayModule, x: Array, dims: tuple[int, ...], keepdim: bool = True) -> Array:
    """The sum of a float32 or float64 array."""
    if _has_short_rows(x, dims):
        sums = xp.einsum("...i->...", x)
        return sums[..., None] if keepdim else sums
    if _is_over_rows(x, dims):
        rows, kept = math.prod(x.shape[: len(dims)]), x.shape[len(dims) :]
        sums = column_sums(x.reshape(rows, math.prod(kept)))
        return sums.reshape((1,) * len(dims) + kept if keepdim else kept)
    return x.sum(axis=dims, keepdims=keepdim)


def total_of_products(
    xp: ArrayModule, a: Array, b: Array, dims: tuple[int, ...], keepdim: bool = True
) -> Array:
    """`total(a * b)`, if possible without storing the products."""
    if _has_short_rows(a, dims):
        sums = xp.einsum("...i,...i->...", a, b)
        return sums[..., None] if keepdim else sums
    return total(xp, a * b, dims, keepdim)
