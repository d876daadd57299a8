"""Ops that show the same numbers in another arrangement."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, View, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class ReshapeCopy(Op):
    """A reshape that PyTorch could not do without copying, so that writes are not shared."""

    name = "reshape"
    promotion = Promotion.NONE
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.reshape(self.shape)

    @derivative("{grad}, put back in the shape of {x}")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return grad.reshape(x_shape)


class Reshape(ReshapeCopy, View):
    pass


class Permute(View):
    dims: tuple[int, ...]

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.transpose(self.dims)

    @derivative("{grad}, with its dimensions put back in order")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.permute([self.dims.index(dim) for dim in range(len(self.dims))])


class Transpose(View):
    dim0: int
    dim1: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.swapaxes(self.dim0, self.dim1) if x.ndim else x

    @derivative("{grad}, with dimensions {dim0} and {dim1} swapped back")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.transpose(self.dim0, self.dim1)


class Expand(View):
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x if x.shape == self.shape else xp.broadcast_to(x, self.shape)

    def explain_shapes(self, *shapes: Shape) -> str:
        return f"only dimensions of size 1 can grow, so it cannot become {self.shape}"

    @derivative("{grad}")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad  # the engine sums every gradient over its broadcast axes
