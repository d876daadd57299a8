"""Matrix products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops.matmul import Matmul
from adept.tensors.dispatch import apply
from adept.tensors.pointwise.arithmetic import operator, reflected

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The matrix product `input @ other`. Dimensions before the last two broadcast."""
    return apply(Matmul(), input, other)


class MatmulMethods:
    __slots__ = ()

    matmul = matmul
    __matmul__, __rmatmul__ = operator(Matmul()), reflected(Matmul())
