"""Products of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def multiply_matrices(xp: ArrayModule, a: Array, b: Array) -> Array:
    if a.dtype.char == "e" and isinstance(a, np.ndarray):  # BLAS has no float16
        return multiply_matrices(xp, a.astype("float32"), b.astype("float32")).astype(a.dtype)
    if a.ndim > 2 and b.ndim == 2:  # one large product is quicker than many small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return xp.matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
    return xp.matmul(a, b)


class Matmul(Op):
    """A vector counts as one row on the left, and as one column on the right."""

    promotion = Promotion.SAME
    on_arrays = True

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return multiply_matrices(xp, a, b)

    @derivative("{grad} @ {b}ᵀ")
    def grad_a(self, grad: Tensor, b: Tensor, a_shape: Shape) -> Tensor:
        if b.ndim == 1:
            return _as_columns(grad) * b
        if len(a_shape) == 1:
            return (b @ _as_columns(grad)).squeeze(-1)
        if len(a_shape) == 2 and b.ndim > 2:
            return _summed_over_batch(grad.mT, b.mT)
        if len(a_shape) > 2 and b.ndim == 2:
            return (_stacked(grad) @ b.mT).reshape(a_shape)
        return grad @ b.mT

    @derivative("{a}ᵀ @ {grad}")
    def grad_b(self, grad: Tensor, a: Tensor, b_shape: Shape) -> Tensor:
        if a.ndim == 1:
            return a * grad if len(b_shape) == 1 else _as_columns(a) * _as_columns(grad).mT
        if len(b_shape) == 1:
            return (_as_columns(grad).mT @ a).squeeze(-2)
        if len(b_shape) == 2 and a.ndim > 2:
            return _summed_over_batch(a, grad)
        return a.mT @ grad

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        own, other = len(shapes[position]), len(shapes[1 - position])
        if own == other == 1:
            return ("{grad} * {b}", "{grad} * {a}")[position]
        if other == 1:
            return ("outer({grad}, {b})", "outer({a}, {grad})")[position]
        if own == 1 and other == 2:
            return ("{b} @ {grad}", "{grad} @ {a}")[position]
        if own == 1:  # here `@` would take the gradient's rows for a matrix
            equation, matrices = (("...ij,...j->...i", "{b}"), ("...ij,...i->...j", "{a}"))[
                position
            ]
            return f"einsum('{equation}', {matrices}, {{grad}})"
        batch = tuple(range(other - 2)) if own == 2 else ()
        return f"sum({super().formula(position, shapes)}, {batch})"

    def explain_shapes(self, *shapes: Shape) -> str:
        a, b = shapes
        if not a or not b:
            return "both need at least one dimension. Use * to scale by a number"
        rows = b[0] if len(b) == 1 else b[-2]
        if a[-1] != rows:
            return f"the first has {a[-1]} columns but the second has {rows} rows"
        return "the dimensions before the last two do not broadcast"


def _as_columns(vectors: Tensor) -> Tensor:
    return vectors.reshape(*vectors.shape, 1)


def _stacked(matrices: Tensor) -> Tensor:
    """One matrix, with the rows of all."""
    return matrices.reshape(math.prod(matrices.shape[:-1]), matrices.shape[-1])


def _summed_over_batch(a: Tensor, b: Tensor) -> Tensor:
    """`aᵀ @ b` summed over the batch, as one product: no matrix is stored per sample."""
    return _stacked(a).mT @ _stacked(b)


class Mm(Matmul):
    pass


class Bmm(Matmul):
    pass


class Mv(Matmul):
    pass


class Dot(Matmul):
    def explain_shapes(self, *shapes: Shape) -> str:
        return "they must have the same length"


class Outer(Op):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a[:, None] * b

    @derivative("{grad} @ {b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad @ b.to(grad.dtype)

    @derivative("{a} @ {grad}")
    def grad_b(self, grad: Tensor, a: Tensor) -> Tensor:
        return a.to(grad.dtype) @ grad


class Addmm(Op):
    """`beta * bias + alpha * (a @ b)`."""

    promotion = Promotion.SAME
    beta: float
    alpha: float

    def forward(self, xp: ArrayModule, bias: Array, a: Array, b: Array) -> Array:
        out = multiply_matrices(xp, a, b)
        bias = xp.broadcast_to(bias, out.shape)
        if self.alpha != 1:
            out *= self.alpha
        if self.beta != 0:  # so that NaN in an unused bias stays out
            out += bias if self.beta == 1 else self.beta * bias
        return out

    @derivative("{beta} * {grad}")
    def grad_bias(self, grad: Tensor) -> Tensor:
        return _scaled(grad, self.beta)

    @derivative("{alpha} * {grad} @ {b}ᵀ")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return _scaled(grad @ b.mT, self.alpha)

    @derivative("{alpha} * {a}ᵀ @ {grad}")
    def grad_b(self, grad: Tensor, a: Tensor) -> Tensor:
        return _scaled(a.mT @ grad, self.alpha)

    def explain_shapes(self, *shapes: Shape) -> str:
        _, a, b = shapes
        if a[-1] != b[-2]:
            return f"the second has {a[-1]} columns but the third has {b[-2]} rows"
        return f"the first must broadcast to the shape of the product, {(*a[:-1], b[-1])}"


class Baddbmm(Addmm):
    pass


def _scaled(tensor: Tensor, factor: float) -> Tensor:
    return tensor if factor == 1 else tensor * factor


class Trace(Op):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.diagonal(x).sum(dtype=None if x.dtype.kind == "f" else "int64")

    @derivative("on_diagonal({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return grad.expand(x_shape).tril().triu()
