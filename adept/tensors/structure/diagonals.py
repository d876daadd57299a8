"""The diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from adept.graph.op import ShapeError
from adept.ops.structure import diagonals as ops
from adept.tensors.arguments import dimension, need_tensors, real_dimension
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["diag", "diag_embed", "diagflat", "diagonal", "tril", "triu"]


def _check_matrices(name: str, input: Tensor) -> None:
    if input.ndim < 2:
        raise ShapeError(f"{name} needs at least 2 dimensions, not shape {input._array.shape}.")


def _two_dimensions(dim1: int, dim2: int, ndim: int) -> tuple[int, int]:
    first, second = dimension(dim1, ndim), dimension(dim2, ndim)
    if first == second:
        raise RuntimeError(f"A diagonal needs two different dimensions, not {dim1} and {dim2}.")
    return first, second


def tril(input: Tensor, diagonal: int = 0) -> Tensor:
    """The lower triangle of each matrix: 0 above `diagonal`, which counts up from the main one."""
    need_tensors("tril", input)
    _check_matrices("tril", input)
    return apply(ops.Tril(operator.index(diagonal)), input)


def triu(input: Tensor, diagonal: int = 0) -> Tensor:
    """The upper triangle of each matrix: 0 below `diagonal`, which counts up from the main one."""
    need_tensors("triu", input)
    _check_matrices("triu", input)
    return apply(ops.Triu(operator.index(diagonal)), input)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal of `dim1` and `dim2`, as a new last dimension.

    A positive `offset` is above the main diagonal, and a negative one below.
    """
    need_tensors("diagonal", input)
    dims = _two_dimensions(dim1, dim2, input.ndim)
    return apply(ops.Diagonal(operator.index(offset), *dims), input)


def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, with the last dimension of `input` as diagonals."""
    need_tensors("diag_embed", input)
    real_dimension("diag_embed", -1, input.ndim)
    offset, dims = operator.index(offset), _two_dimensions(dim1, dim2, input.ndim + 1)
    *shape, length = input._array.shape
    for dim in sorted(dims):
        shape.insert(dim, length + abs(offset))
    return apply(ops.DiagEmbed(offset, *dims, tuple(shape)), input)


def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """A matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    need_tensors("diag", input)
    if input.ndim not in (1, 2):
        raise ShapeError(f"diag takes a vector or a matrix, not shape {input._array.shape}.")
    return diag_embed(input, diagonal) if input.ndim == 1 else input.diagonal(diagonal).clone()


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all the elements of `input` on its diagonal."""
    need_tensors("diagflat", input)
    return diag_embed(input.flatten(), offset)


def fill_diagonal_(self: Tensor, fill_value: float, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With `wrap`, in a tall matrix it starts again after a row's gap."""
    _check_matrices("fill_diagonal_", self)
    shape = self._array.shape
    if len(shape) > 2 and len(set(shape)) > 1:
        raise ShapeError(f"Beyond 2 dimensions, fill_diagonal_ needs equal sizes, not {shape}.")
    wraps = wrap and len(shape) == 2
    for start in range(0, shape[0] if wraps else 1, shape[1] + 1):
        line = self[start:] if start else self
        while line.ndim > 1:
            line = line.diagonal()
        line[...] = fill_value
    return self
