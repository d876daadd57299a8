"""The affine map of a fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, ShapeError, derivative
from adept.ops.products.matmul import multiply_matrices

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _as_rows(tensor: Tensor, row_dims: int) -> Tensor:
    """A matrix whose rows run over the first `row_dims` dimensions."""
    if tensor.ndim == 2 and row_dims == 1:
        return tensor
    shape = tensor.shape
    return tensor.reshape(math.prod(shape[:row_dims]), math.prod(shape[row_dims:]))


class Linear(Op):
    """All leading dimensions become rows, as one large product is quicker than many small ones."""

    promotion = Promotion.SAME
    on_arrays = True

    def forward(self, xp: ArrayModule, x: Array, weight: Array, bias: Array) -> Array:
        if not x.ndim or weight.ndim not in (1, 2):
            raise ShapeError("the input must be (..., in) and the weight (out, in)")
        if x.shape[-1] != weight.shape[-1]:
            raise ShapeError(
                f"the input has {x.shape[-1]} features but the weight expects {weight.shape[-1]}"
            )
        out = multiply_matrices(xp, x, weight.T)
        if bias is not None:
            out += bias
        return out

    @derivative("{grad} @ {weight}")
    def grad_x(self, grad: Tensor, weight: Tensor, x_shape: Shape) -> Tensor:
        rows = _as_rows(grad, len(x_shape) - 1) @ _as_rows(weight, weight.ndim - 1)
        return rows if len(x_shape) == 2 else rows.reshape(x_shape)

    @derivative("{grad}ᵀ @ {x}")
    def grad_weight(self, grad: Tensor, x: Tensor) -> Tensor:
        return _as_rows(grad, x.ndim - 1).mT @ _as_rows(x, x.ndim - 1)

    @derivative("{grad}")
    def grad_bias(self, grad: Tensor) -> Tensor:
        return grad  # the engine sums it over the rows

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        dims, has_rows = len(shapes[0]), len(shapes[1]) == 2
        if position == 0 and not has_rows:
            return "{grad} * {weight}" if dims == 1 else "outer({grad}, {weight})"
        if position == 1 and not has_rows:
            return f"sum(aligned({{grad}}, -1) * {{x}}, {tuple(range(dims - 1))})"
        if position == 1 and dims == 1:
            return "outer({grad}, {x})"
        batch = tuple(range(dims - 2)) if position == 1 else ()
        return f"sum({super().formula(position, shapes)}, {batch})"

    def explain_shapes(self, *shapes: Shape) -> str:
        return "the bias needs one element per row of the weight"
