"""Ops on the diagonals and triangles of matrices."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, View, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Tril(Op):
    diagonal: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tril(x, self.diagonal)

    @derivative("zeroed_above({grad}, {diagonal})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.tril(self.diagonal)


class Triu(Op):
    diagonal: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.triu(x, self.diagonal)

    @derivative("zeroed_below({grad}, {diagonal})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.triu(self.diagonal)


class Diagonal(View):
    offset: int
    dim1: int
    dim2: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        others = [dim for dim in range(x.ndim) if dim not in (self.dim1, self.dim2)]
        matrices = x.transpose((*others, self.dim1, self.dim2))
        corner = matrices[..., max(-self.offset, 0) :, max(self.offset, 0) :]
        length = min(corner.shape[-2:])
        # Unlike that of `diagonal`, the view that `einsum` gives can be written to.
        return xp.einsum("...ii->...i", corner[..., :length, :length])

    @derivative("on_diagonal({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return DiagEmbed(self.offset, self.dim1, self.dim2, x_shape).apply(grad)


class DiagEmbed(Op):
    offset: int
    dim1: int
    dim2: int
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        matrices = xp.zeros(self.shape, dtype=x.dtype)
        Diagonal(self.offset, self.dim1, self.dim2).forward(xp, matrices)[...] = x
        return matrices

    @derivative("diagonal_of({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.diagonal(self.offset, self.dim1, self.dim2)
