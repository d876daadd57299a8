"""Circular and hyperbolic functions. Angles are in radians."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import derivative
from adept.ops.onnx_form import Builder, Wire, operator
from adept.ops.pointwise.unary import RealFunction

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Sin(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sin(x)

    @derivative("cos({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * x.cos()

    onnx = operator("Sin")


class Cos(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cos(x)

    @derivative("-sin({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * -x.sin()

    onnx = operator("Cos")


class Tan(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tan(x)

    @derivative("1 + {out}**2")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (1 + out * out)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.op("Tan") if x.dtype == "float32" else x.op("Sin") / x.op("Cos")


class Asin(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arcsin(x)

    @derivative("1 / sqrt(1 - {x}**2)")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (1 - x * x).rsqrt()

    onnx = operator("Asin")


class Acos(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arccos(x)

    @derivative("-1 / sqrt(1 - {x}**2)")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * -(1 - x * x).rsqrt()

    onnx = operator("Acos")


class Atan(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.arctan(x)

    @derivative("1 / (1 + {x}**2)")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / (1 + x * x)

    onnx = operator("Atan")


class Sinh(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sinh(x)

    @derivative("cosh({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * x.cosh()

    onnx = operator("Sinh")


class Cosh(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.cosh(x)

    @derivative("sinh({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * x.sinh()

    onnx = operator("Cosh")


class Atanh(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return (xp.log1p(x) - xp.log1p(-x)) / 2

    @derivative("1 / (1 - {x}**2)")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / (1 - x * x)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return (x.log1p() - (-x).log1p()) / 2


class Atan2(RealFunction):
    def forward(self, xp: ArrayModule, y: Array, x: Array) -> Array:
        return xp.arctan2(y, x)

    @derivative("{x} / ({x}**2 + {y}**2)")
    def grad_y(self, grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return grad * x * _inverse_square_radius(y, x)

    @derivative("-{y} / ({x}**2 + {y}**2)")
    def grad_x(self, grad: Tensor, y: Tensor, x: Tensor) -> Tensor:
        return grad * -y * _inverse_square_radius(y, x)

    def onnx(self, ox: Builder, y: Wire, x: Wire) -> Wire:
        rise, run = abs(y), abs(x)
        angle = rise.eq(0).where(0 * run.minimum(1), rise.eq(run).where(1, rise / run).op("Atan"))
        angle = ((x < 0) | (1 / x < 0)).where(math.pi - angle, angle)  # 1 / x tells -0 from 0
        return ((y < 0) | (1 / y < 0)).where(-angle, angle)


def _inverse_square_radius(y: Tensor, x: Tensor) -> Tensor:
    """0 at the origin, where the angle has no slope."""
    square = x * x + y * y
    return square.masked_fill(square == 0, float("inf")).reciprocal()
