"""Ops that read or write along one dimension, at positions that a tensor of indices gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, ShapeError, derivative
from adept.ops.dimensions import coordinates
from adept.ops.structure.indexing import Index
from adept.ops.structure.regions import check_indices

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _check_range(xp: ArrayModule, x: Array, index: Array, dim: int) -> None:
    try:
        check_indices(xp, index, x.shape[dim], wrap=False)
    except IndexError as error:  # for these ops PyTorch raises a RuntimeError
        raise RuntimeError(f"Along dimension {dim} of shape {x.shape}, {error}.") from None


def _checked_coordinates(xp: ArrayModule, x: Array, index: Array, dim: int) -> tuple[Array, ...]:
    too_big = any(i > n for at, (i, n) in enumerate(zip(index.shape, x.shape)) if at != dim)
    if index.ndim != x.ndim or too_big:
        raise ShapeError(
            "the index needs as many dimensions as the input, and may be larger only in "
            f"dimension {dim}"
        )
    _check_range(xp, x, index, dim)
    return coordinates(xp, index, dim)


class Gather(Op):
    promotion = Promotion.NONE
    partial = True
    dim: int

    def forward(self, xp: ArrayModule, x: Array, index: Array) -> Array:
        return x[_checked_coordinates(xp, x, index, self.dim)]

    @derivative("added_at({grad}, {index}, {dim})")
    def grad_x(self, grad: Tensor, index: Tensor, x_shape: Shape) -> Tensor:
        return GatherBackward(self.dim, x_shape).apply(grad, index)


class GatherBackward(Op):
    promotion = Promotion.NONE
    dim: int
    shape: Shape

    def forward(self, xp: ArrayModule, src: Array, index: Array) -> Array:
        total = xp.zeros(self.shape, dtype=src.dtype)
        xp.add_at(total, coordinates(xp, index, self.dim), src)
        return total

    @derivative("taken_at({grad}, {index}, {dim})")
    def grad_src(self, grad: Tensor, index: Tensor) -> Tensor:
        return grad.gather(self.dim, index)


class ScatterAdd(Op):
    promotion = Promotion.SAME
    unpromoted = ("index",)
    dim: int

    def forward(self, xp: ArrayModule, x: Array, index: Array, src: Array) -> Array:
        total = x.copy(order="C")
        xp.add_at(total, _checked_coordinates(xp, x, index, self.dim), src)
        return total

    @derivative("{grad}")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("taken_at({grad}, {index}, {dim})")
    def grad_src(self, grad: Tensor, index: Tensor) -> Tensor:
        return grad.gather(self.dim, index)


class Scatter(ScatterAdd):
    def forward(self, xp: ArrayModule, x: Array, index: Array, src: Array) -> Array:
        written = x.copy(order="C")
        written[_checked_coordinates(xp, x, index, self.dim)] = src
        return written

    @derivative("zeroed_at({grad}, {index}, {dim})")
    def grad_x(self, grad: Tensor, index: Tensor) -> Tensor:  # type: ignore[override]
        return grad.scatter(self.dim, index, 0)


class IndexSelect(Index):
    def forward(self, xp: ArrayModule, x: Array, *indices: Array) -> Array:
        dim = len(self.region.picks) - 1
        check_indices(xp, indices[0], x.shape[dim], wrap=False)
        return x[(slice(None),) * dim + indices]


class IndexAdd(Op):
    promotion = Promotion.SAME
    unpromoted = ("index",)
    dim: int

    def forward(self, xp: ArrayModule, x: Array, index: Array, source: Array) -> Array:
        _check_range(xp, x, index, self.dim)
        total = x.copy(order="C")
        xp.add_at(total, (slice(None),) * self.dim + (index,), source)
        return total

    @derivative("{grad}")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("index_select({grad}, {dim}, {index})")
    def grad_source(self, grad: Tensor, index: Tensor) -> Tensor:
        return grad.index_select(self.dim, index)


class Nonzero(Op):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if not x.ndim:
            return xp.stack(xp.nonzero(x.reshape(1)), axis=1)[:, :0]
        return xp.stack(xp.nonzero(x), axis=1)
