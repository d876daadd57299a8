"""Products of vectors and matrices."""

from adept.tensors.products.matmul import MatmulMethods, matmul

__all__ = ["matmul"]


class ProductMethods(MatmulMethods):
    __slots__ = ()
