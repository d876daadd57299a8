"""Products of vectors and matrices, and functions of square matrices."""

from adept.tensors.products.contractions import einsum, tensordot
from adept.tensors.products.matmul import (
    MatmulMethods,
    addmm,
    baddbmm,
    bmm,
    cdist,
    dot,
    matmul,
    mm,
    mv,
    outer,
    trace,
)
from adept.tensors.products.square import (
    SquareMatrixMethods,
    cholesky,
    det,
    inverse,
    logdet,
    slogdet,
)

__all__ = [
    "addmm", "baddbmm", "bmm", "cdist", "cholesky", "det", "dot", "einsum", "inverse", "logdet",
    "matmul", "mm", "mv", "outer", "slogdet", "tensordot", "trace",
]  # fmt: skip


class ProductMethods(MatmulMethods, SquareMatrixMethods):
    __slots__ = ()
