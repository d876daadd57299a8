"""Ops whose result is, element by element, one of their operands. It gets the gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.dtypes import finfo, from_numpy_dtype
from adept.graph.op import Elementwise, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _suits_bits(x: Array, fill: Array) -> bool:
    """Whether the choice is between a number and a large array of floats on the host."""
    is_large = isinstance(x, np.ndarray) and x.size > 1000
    return is_large and x.dtype.kind == "f" and isinstance(fill, int | float)


def _kept(x: Array, keep: Array, fill: float) -> Array:
    """`where(keep, x, fill)` without NumPy's slow branch on each element.

    It multiplies the bits as integers, since among floats inf * 0 would be NaN.
    """
    bits = f"u{x.itemsize}"
    out = x.view(bits) * keep
    if filling := np.array(fill, x.dtype).view(bits):
        out |= ~keep * filling
    return out.view(x.dtype)


class MaskedFill(Elementwise):
    unpromoted = ("mask",)
    on_arrays = True

    def forward(self, xp: ArrayModule, x: Array, mask: Array, fill: Array) -> Array:
        return _kept(x, ~mask, fill) if _suits_bits(x, fill) else xp.where(mask, fill, x)

    @derivative("0 if {mask} else 1")
    def grad_x(self, grad: Tensor, mask: Tensor) -> Tensor:
        return self.apply(grad, mask, 0.0)

    @derivative("1 if {mask} else 0")
    def grad_fill(self, grad: Tensor, mask: Tensor) -> Tensor:
        return self.apply(grad, ~mask, 0.0)


class Where(Elementwise):
    unpromoted = ("condition",)

    def forward(self, xp: ArrayModule, condition: Array, a: Array, b: Array) -> Array:
        return _kept(a, condition, b) if _suits_bits(a, b) else xp.where(condition, a, b)

    @derivative("1 if {condition} else 0")
    def grad_a(self, grad: Tensor, condition: Tensor) -> Tensor:
        return grad.where(condition, 0)

    @derivative("0 if {condition} else 1")
    def grad_b(self, grad: Tensor, condition: Tensor) -> Tensor:
        return grad.masked_fill(condition, 0)


class Maximum(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.maximum(a, b)

    @derivative("1 if {a} > {b} else 0.5 if {a} == {b} else 0")
    def grad_a(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return _share(grad, tied=a == b, lost=a < b)

    @derivative("1 if {b} > {a} else 0.5 if {b} == {a} else 0")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return _share(grad, tied=a == b, lost=b < a)


class Minimum(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.minimum(a, b)

    @derivative("1 if {a} < {b} else 0.5 if {a} == {b} else 0")
    def grad_a(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return _share(grad, tied=a == b, lost=a > b)

    @derivative("1 if {b} < {a} else 0.5 if {b} == {a} else 0")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return _share(grad, tied=a == b, lost=b > a)


def _share(grad: Tensor, tied: Tensor, lost: Tensor) -> Tensor:
    """All of the gradient for the winner, and half each for a tie."""
    return (grad / 2).where(tied, grad).masked_fill(lost, 0)


class Clamp(Elementwise):
    """Either bound may be None. Where they cross, `max` wins."""

    def forward(self, xp: ArrayModule, x: Array, min: Array, max: Array) -> Array:
        raised = x if min is None else xp.maximum(x, min)
        return raised if max is None else xp.minimum(raised, max)

    @derivative("1 if {min} <= {x} <= {max} else 0")
    def grad_x(self, grad: Tensor, x: Tensor, min: Any, max: Any) -> Tensor:
        if min is None or max is None:
            return grad.where(x <= max if min is None else x >= min, 0)
        return grad.where((x >= min) & (x <= max), 0)

    @derivative("1 if {x} < {min} < {max} else 0")
    def grad_min(self, grad: Tensor, x: Tensor, min: Tensor, max: Any) -> Tensor:
        return grad.where(x < min if max is None else (x < min) & (min < max), 0)

    @derivative("1 if {x} > {max} or {min} > {max} else 0")
    def grad_max(self, grad: Tensor, x: Tensor, min: Any, max: Tensor) -> Tensor:
        return grad.where(x > max if min is None else (x > max) | (max < min), 0)


class NanToNum(Elementwise):
    nan: float
    posinf: float | None
    neginf: float | None

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind != "f":
            return x
        largest = finfo(from_numpy_dtype(x.dtype)).max
        out = xp.where(xp.isnan(x), self.nan, x)
        out = xp.where(x == float("inf"), largest if self.posinf is None else self.posinf, out)
        return xp.where(x == float("-inf"), -largest if self.neginf is None else self.neginf, out)

    @derivative("1 if is_finite({x}) else 0")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * x.isfinite()
