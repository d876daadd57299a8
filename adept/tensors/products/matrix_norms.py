"""Norms that treat two dimensions as a matrix, and the singular values behind some of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.dtypes import DType
from adept.graph.op import ShapeError
from adept.ops.linalg import Svd
from adept.tensors.arguments import dimension, dimensions
from adept.tensors.dispatch import apply_many
from adept.tensors.products.square import full_precision
from adept.tensors.reductions.spelling import need_tensors, numpy_spelling

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def svdvals(A: Tensor) -> Tensor:
    """The singular values, largest first. They are computed on the CPU, wherever `A` is."""
    need_tensors("svdvals", A)
    if A.ndim < 2:
        raise ShapeError(f"svdvals needs a matrix, or a batch of them, but got {tuple(A.shape)}.")
    return apply_many(Svd(), full_precision("svdvals", A).cpu())[1].to(A.device)


@numpy_spelling
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The norm of the matrices in the two dimensions `dim`.

    "fro" is the root of the sum of squares. 1 is the largest sum of sizes in a column, and `inf`
    in a row; -1 and `-inf` are the smallest. 2 is the largest singular value, -2 the smallest,
    and "nuc" their sum.
    """
    if input.ndim < 2 or len(dim) != 2 or len(dimensions(dim, input.ndim)) != 2:
        raise ShapeError(f"A matrix norm needs two dimensions, not {dim} of {tuple(input.shape)}.")
    if ord == "fro":
        return input.norm(2, dim, keepdim, dtype=dtype)
    if ord in ("nuc", 2, -2):
        values = svdvals(input.to(dtype=dtype).movedim(tuple(dim), (-2, -1)))
        out = values.sum(-1) if ord == "nuc" else values.amax(-1) if ord == 2 else values.amin(-1)
        collapsed = dimensions(dim, input.ndim)
        kept = [1 if at in collapsed else size for at, size in enumerate(input.shape)]
        return out.reshape(kept) if keepdim else out
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        raise RuntimeError(
            f"A matrix norm takes 'fro', 'nuc', ±1, ±2 or ±inf for ord, not {ord!r}."
        )
    summed = dimension(dim[0 if abs(ord) == 1 else 1], input.ndim)
    sums = input.norm(1, summed, True, dtype=dtype)
    return sums.amax(dim, keepdim) if ord > 0 else sums.amin(dim, keepdim)
