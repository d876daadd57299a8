"""`matmul.allow_tf32` lets a GPU use TF32 for products of float32 matrices."""

from adept.compat.backends import precision

__all__ = ["matmul"]


class _Matmul:
    allow_tf32 = precision.allow_tf32("matmul")
    fp32_precision = precision.fp32_precision("matmul")


matmul = _Matmul()
