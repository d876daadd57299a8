"""Functions that move in steps, and what they leave over."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion, derivative
from adept.ops.half import in_float32
from adept.ops.onnx_form import Builder, Wire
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

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.op("Floor") if x.is_float else x


class Ceil(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.ceil(x) if x.dtype.kind == "f" else x

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.op("Ceil") if x.is_float else x


class Trunc(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.trunc(x) if x.dtype.kind == "f" else x

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.trunc()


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

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        if self.decimals == 0:
            return x.op("Round") if x.is_float else x
        scale = 10.0 ** abs(self.decimals)
        return (
            (x * scale).op("Round") / scale
            if self.decimals > 0
            else (x / scale).op("Round") * scale
        )


class Sign(Staircase):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind == "b":
            return x
        return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)  # so NaN gives 0, as in PyTorch

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x if x.dtype == bool else (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


class FloorDivide(Staircase):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        _check_division(xp, a, b)
        return xp.floor_divide(a, b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        left = Fmod().onnx(ox, a, b)
        floored = (a - left) / b - _overshoots(left, b).cast(a.dtype)
        return b.eq(0).where(a / b, floored.op("Round")) if a.is_float else floored


class TruncDivide(Staircase):
    name = "div"

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        if _check_division(xp, a, b) == "f":
            return xp.trunc(a / b)
        return xp.floor_divide(a - xp.fmod(a, b), b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return (a / b).trunc()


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

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        left = Fmod().onnx(ox, a, b)
        return _overshoots(left, b).where(left + b, left)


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

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a.op("Mod", b, fmod=1) if a.is_float else a - a / b * b


class Frac(Elementwise):
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x - xp.trunc(x)

    @derivative("1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x - x.trunc()


def _overshoots(left: Wire, divisor: Wire) -> Wire:
    """Where a division that truncates, and leaves `left`, has rounded up."""
    return ~left.eq(0) & ((left < 0) ^ (divisor < 0))


def _check_division(xp: ArrayModule, a: Array, b: Array) -> str:
    """Refuse a division that has no answer among the operands' kind of number, and return that."""
    kind: str = (a if hasattr(a, "dtype") else b).dtype.kind
    if kind == "b":
        raise RuntimeError("Booleans cannot be divided with rounding. Convert with .long().")
    if kind != "f" and not (b if isinstance(b, int) else xp.to_host(b.all())):
        raise RuntimeError("ZeroDivisionError: integers cannot be divided by zero.")
    return kind
