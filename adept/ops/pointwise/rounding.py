"""Functions that move in steps, and what they leave over."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion, derivative
from adept.ops.half import in_float32
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Staircase(Elementwise):
    """A function that is flat between its jumps, so that no gradient gets through."""

    roles = frozenset({Role.STAIRCASE})

    @derivative("0")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad.new_zeros(grad.shape)

    grad_a = grad_b = grad_x


class Floor(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.floor(x) if x.dtype.kind == "f" else x


class Ceil(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.ceil(x) if x.dtype.kind == "f" else x


class Trunc(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.trunc(x) if x.dtype.kind == "f" else x


class Round(Staircase):
    decimals: int = 0

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if self.decimals == 0:
            return xp.rint(x) if x.dtype.kind == "f" else x
        if x.dtype.kind != "f":
            raise RuntimeError("round takes decimals only for floating-point tensors.")
        scale = 10.0 ** abs(self.decimals)
        if self.decimals > 0:
            return in_float32(lambda x: xp.rint(x * scale) / scale, x)
        return in_float32(lambda x: xp.rint(x / scale) * scale, x)


class Sign(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind == "b":
            return x
        return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)  # so NaN gives 0, as in PyTorch


class FloorDivide(Staircase):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        _check_division(xp, a, b)
        return xp.floor_divide(a, b)


class TruncDivide(Staircase):
    name = "div"
    variant = (("rounding_mode", "trunc"),)
    defaults = (("rounding_mode", "None"),)

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        if _check_division(xp, a, b) == "f":
            return xp.trunc(a / b)
        return xp.floor_divide(a - xp.fmod(a, b), b)


class Remainder(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        _check_division(xp, a, b)
        return xp.remainder(a, b)

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("-floor({a} / {b})")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return -grad * (a // b)


class Fmod(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        _check_division(xp, a, b)
        return xp.fmod(a, b)

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("-trunc({a} / {b})")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return -grad * (a / b).trunc()


class Frac(Elementwise):
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x - xp.trunc(x)

    @derivative("1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad


def _check_division(xp: ArrayModule, a: Array, b: Array) -> str:
    """Refuse a division that has no answer among the operands' kind of number, and return that."""
    kind: str = (a if hasattr(a, "dtype") else b).dtype.kind
    if kind == "b":
        raise RuntimeError("Booleans cannot be divided with rounding. Convert with .long().")
    if kind != "f" and not (b if isinstance(b, int) else xp.to_host(b.all())):
        raise RuntimeError("ZeroDivisionError: integers cannot be divided by zero.")
    return kind
