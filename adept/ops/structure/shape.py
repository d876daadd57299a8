"""Ops that show the same numbers in another arrangement."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, View, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class ReshapeCopy(Op):
    """A reshape that PyTorch could not do without copying, so that writes are not shared."""

    name = "reshape"
    promotion = Promotion.NONE
    on_arrays = True
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.reshape(self.shape)

    @derivative("reshaped({grad}, {x})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return grad if grad.shape == x_shape else grad.reshape(x_shape)


class Reshape(ReshapeCopy, View):
    pass


# The same op, under the names by which people ask for it.
class ViewShape(Reshape):
    name = "view"


class Flatten(Reshape):
    pass


class FlattenCopy(ReshapeCopy):
    name = "flatten"


class Squeeze(Reshape):
    pass


class Unsqueeze(Reshape):
    pass


class Permute(View):
    dims: tuple[int, ...]

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.transpose(self.dims)

    @derivative("unpermuted({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.permute([self.dims.index(dim) for dim in range(len(self.dims))])


class Transpose(View):
    on_arrays = True
    dim0: int
    dim1: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.swapaxes(self.dim0, self.dim1) if x.ndim else x

    @derivative("swapped({grad}, {dim0}, {dim1})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.swapaxes(self.dim0, self.dim1) if grad.ndim else grad


class Expand(View):
    shape: Shape

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.shape == self.shape:
            return x
        expanded = xp.broadcast_to(x, self.shape)
        if expanded.size > x.size:
            return expanded
        # Nothing is repeated, so this view can be written to, which a broadcast one cannot.
        return x.reshape(self.shape) if expanded.size else xp.empty(self.shape, dtype=x.dtype)

    def explain_shapes(self, *shapes: Shape) -> str:
        return f"only dimensions of size 1 can grow, so it cannot become {self.shape}"

    @derivative("{grad}")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad  # the engine sums every gradient over its broadcast axes


class Strided(View):
    """Any view at all, by where its elements lie among those of `x`, in order."""

    name = "as_strided"
    shape: Shape
    strides: Shape
    offset: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.as_strided(x.ravel(), self.shape, self.strides, self.offset)

    @derivative("added_where_read({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        device, size = grad.device, math.prod(x_shape)
        positions = device._backend.run(lambda xp: self.forward(xp, xp.arange(size)).ravel())
        flat = grad.new_zeros(size).index_add(0, grad._wrap(positions, device), grad.flatten())
        return flat.reshape(x_shape)


class Contiguous(Op):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.copy(order="C")

    @derivative("{grad}")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad


class Unfold(View):
    """Sliding windows. Unless they tile the dimension they cannot be written to."""

    dim: int
    size: int
    step: int

    def positions(self, xp: ArrayModule, length: int) -> Array:
        starts = xp.arange(0, length - self.size + 1, self.step)
        return starts[:, None] + xp.arange(self.size)

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        dim, shape = self.dim, x.shape
        if self.size != self.step and type(x) is np.ndarray:
            every_window = sliding_window_view(x, self.size, dim)
            return every_window[(slice(None),) * dim + (slice(None, None, self.step),)]
        if self.size == self.step:
            count = shape[dim] // self.size
            used = x[(slice(None),) * dim + (slice(count * self.size),)]
            windows = used.reshape((*shape[:dim], count, self.size, *shape[dim + 1 :]))
        else:
            windows = xp.take(x, self.positions(xp, shape[dim]), axis=dim)
        return xp.moveaxis(windows, dim + 1, -1)

    @derivative("windows_added({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return UnfoldBackward(self.dim, self.size, self.step, x_shape).apply(grad)


class UnfoldBackward(Op):
    dim: int
    size: int
    step: int
    shape: Shape

    def forward(self, xp: ArrayModule, windows: Array) -> Array:
        total = xp.zeros(self.shape, dtype=windows.dtype)
        before, span = (slice(None),) * self.dim, windows.shape[self.dim] * self.step
        for offset in range(self.size):
            part = total[(*before, slice(offset, offset + span, self.step))]
            part += windows[..., offset]
        return total

    @derivative("windows({grad})")
    def grad_windows(self, grad: Tensor) -> Tensor:
        return grad.unfold(self.dim, self.size, self.step)
