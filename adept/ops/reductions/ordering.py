"""Ops that choose elements by size. NaN counts as the largest, and wins `min` too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative
from adept.ops.dimensions import at_least_1d, coordinates
from adept.ops.half import wide_tensor
from adept.ops.reductions.sums import Reduction

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Choice(Reduction):
    """One value from many, with no index to say which: ties share the gradient equally."""

    @derivative("shared_where({grad}, {x} == {out}, {dims})")
    def grad_x(self, grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
        chosen = (x == self.aligned(out, x.shape)) | (x != x)
        share = wide_tensor(self.aligned(grad, x.shape)) / chosen.sum(self.dims, keepdim=True)
        return share.expand(x.shape).masked_fill(~chosen, 0)


class Amax(Choice):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.max(axis=self.dims, keepdims=self.keepdim)


class Amin(Choice):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.min(axis=self.dims, keepdims=self.keepdim)


class Max(Amax):
    pass


class Min(Amin):
    pass


class Median(Choice):
    """Of all the elements."""

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.size == 0:
            return xp.full((), math.nan if x.dtype.kind == "f" else 0, dtype=x.dtype)
        return x.ravel()[_middle(xp, x.ravel(), 0)].reshape(())


def sorting_order(xp: ArrayModule, x: Array, dim: int, descending: bool = False) -> Array:
    """The indices that sort `x`. Equal elements keep their order, in either direction."""
    x = at_least_1d(x)
    if not descending:
        return xp.argsort(x, axis=dim, kind="stable")
    backwards = xp.argsort(xp.flip(x, axis=dim), axis=dim, kind="stable")
    return x.shape[dim] - 1 - xp.flip(backwards, axis=dim)


def _part(x: Array, dim: int, start: int, stop: int) -> Array:
    return x[(*(slice(None),) * dim, slice(start, stop))].copy()  # a view would keep all of `x`


def _middle(xp: ArrayModule, x: Array, dim: int) -> Array:
    """The index of the lower median, or of the first NaN."""
    rank = (x.shape[dim] - 1) // 2
    middle, missing = _part(sorting_order(xp, x, dim), dim, rank, rank + 1), x != x
    first_missing = missing.argmax(axis=dim, keepdims=True)
    return xp.where(missing.any(axis=dim, keepdims=True), first_missing, middle)


class Selection(Op):
    """Elements from along `dim`, and their indices. The gradient goes back to those indices."""

    outputs = ("values", "indices")
    dim: int

    def take(self, xp: ArrayModule, x: Array, indices: Array) -> tuple[Array, Array]:
        """The two results, given `indices` into `at_least_1d(x)` with as many dimensions."""
        values = xp.take_along_axis(at_least_1d(x), indices, axis=self.dim) if x.ndim else x
        return values, indices.reshape(values.shape)

    @derivative("put_at({grad}, {indices}, {dim})")
    def grad_x(self, grads: Sequence[Tensor], indices: Tensor, x_shape: Shape) -> Tensor:
        grad = grads[0]
        if not x_shape:
            return grad
        if grad.ndim < len(x_shape):
            grad, indices = grad.unsqueeze(self.dim), indices.unsqueeze(self.dim)
        return PutAlong(self.dim, x_shape).apply(grad, indices)


class PutAlong(Op):
    """Zeros, with `x` placed at `indices`, which are known to be distinct and in range."""

    name = "scatter"
    promotion = Promotion.NONE
    dim: int
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array, indices: Array) -> Array:
        out = xp.zeros(self.shape, dtype=x.dtype)
        out[coordinates(xp, indices, self.dim)] = x
        return out

    @derivative("taken_at({grad}, {indices}, {dim})")
    def grad_x(self, grad: Tensor, indices: Tensor) -> Tensor:
        return grad.gather(self.dim, indices)


class SelectOne(Selection):
    keepdim: bool

    def take(self, xp: ArrayModule, x: Array, indices: Array) -> tuple[Array, Array]:
        values, indices = super().take(xp, x, indices)
        if self.keepdim or x.ndim == 0:
            return values, indices
        return values.squeeze(axis=self.dim), indices.squeeze(axis=self.dim)


class MaxAlong(SelectOne):
    name = "max"

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        return self.take(xp, x, at_least_1d(x).argmax(axis=self.dim, keepdims=True))


class MinAlong(SelectOne):
    name = "min"

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        return self.take(xp, x, at_least_1d(x).argmin(axis=self.dim, keepdims=True))


class MedianAlong(SelectOne):
    name = "median"

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        return self.take(xp, x, _middle(xp, at_least_1d(x), self.dim))


class Kthvalue(SelectOne):
    k: int

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        order = sorting_order(xp, x, self.dim)
        return self.take(xp, x, _part(order, self.dim, self.k - 1, self.k))


class Sort(Selection):
    descending: bool

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        return self.take(xp, x, sorting_order(xp, x, self.dim, self.descending))


class Topk(Selection):
    k: int
    largest: bool

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        if x.ndim == 0 or (self.k == 1 and self.largest):
            return self.take(xp, x, at_least_1d(x).argmax(axis=self.dim, keepdims=True))
        finalists = self.finalists(x)
        if finalists is None:
            order = sorting_order(xp, x, self.dim, self.largest)
            return self.take(xp, x, _part(order, self.dim, 0, self.k))
        values = xp.take_along_axis(x, finalists, axis=self.dim)
        order = sorting_order(xp, values, self.dim, self.largest)
        return self.take(xp, x, xp.take_along_axis(finalists, order, axis=self.dim))

    def finalists(self, x: Array) -> Array | None:
        """The k winners' indices, found on the CPU without sorting. None if a tie is in the way."""
        if not isinstance(x, np.ndarray) or x.size < 1024 or self.k == 0:
            return None
        lines = x.swapaxes(self.dim, -1)
        rank = lines.shape[-1] - self.k if self.largest else self.k - 1
        bar = np.partition(lines, rank)[..., rank, None]
        passed = ~(lines < bar) if self.largest else lines <= bar  # NaN is above any bar
        if (passed.sum(axis=-1) != self.k).any():
            return None
        found = np.flatnonzero(passed) % lines.shape[-1]
        return found.reshape(*lines.shape[:-1], self.k).swapaxes(self.dim, -1)


class Argsort(Op):
    dim: int
    descending: bool

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return sorting_order(xp, x, self.dim, self.descending).reshape(x.shape)


class Position(Op):
    dim: int | None  # None counts through the flattened input
    keepdim: bool


class Argmax(Position):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.argmax(axis=self.dim, keepdims=self.keepdim)


class Argmin(Position):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.argmin(axis=self.dim, keepdims=self.keepdim)
