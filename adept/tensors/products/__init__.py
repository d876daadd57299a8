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
from adept.tensors.products.vectors import VectorMethods, cartesian_prod, cross

__all__ = [
    "addmm", "baddbmm", "bmm", "cartesian_prod", "cdist", "cholesky", "cross", "det", "dot",
    "einsum", "inverse", "logdet", "matmul", "mm", "mv", "outer", "slogdet", "tensordot", "trace",
]  # fmt: skip


class ProductMethods(MatmulMethods, SquareMatrixMethods, VectorMethods):
    __slots__ = ()
