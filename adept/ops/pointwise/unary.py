"""Mathematical functions of one operand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Elementwise, Promotion, derivative
from adept.ops.half import in_float32
from adept.ops.pointwise.selection import MaskedFill

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class RealFunction(Elementwise):
    """A function whose result is floating-point, whatever it is given."""

    promotion = Promotion.FLOAT


class Square(Elementwise):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x.astype("int64") if x.dtype.kind == "b" else x * x

    @derivative("2 * {x}")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (2 * x)


class Sqrt(RealFunction):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sqrt(x)

    @derivative("1 / (2 * {out})")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad / (2 * out)


class Exp(RealFunction):
    on_arrays = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.exp(x)

    @derivative("{out}")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * out


class Log(RealFunction):
    on_arrays = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log(x)

    @derivative("1 / {x}")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / x


class Tanh(RealFunction):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tanh(x)

    @derivative("1 - {out}**2")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (1 - out * out)


class Sigmoid(RealFunction):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        # Where exp overflows this gives 0, which is right.
        return in_float32(lambda x: 1 / (1 + xp.exp(-x)), x)

    @derivative("{out} * (1 - {out})")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (out * (1 - out))


class Relu(Elementwise):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.maximum(x, 0)

    @derivative("1 if {x} > 0 else 0")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return MaskedFill().apply(grad, out <= 0, 0.0)  # not a product: inf * 0 would be NaN


class Abs(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.abs(x)

    @derivative("sign({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * x.sign()


class Reciprocal(RealFunction):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return 1 / x

    @derivative("-{out}**2")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return -grad * (out * out)


class Rsqrt(RealFunction):
    on_arrays = True
    fuses = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return 1 / xp.sqrt(x)

    @derivative("-{out}**3 / 2")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (-0.5 * out**3)


class Exp2(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return 2.0**x

    @derivative("{out} * log(2)")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (out * math.log(2))


class Expm1(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.expm1(x)

    @derivative("{out} + 1")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (out + 1)


class Log1p(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log1p(x)

    @derivative("1 / (1 + {x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / (1 + x)


class Log2(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log2(x)

    @derivative("1 / ({x} * log(2))")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / (x * math.log(2))


class Log10(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log10(x)

    @derivative("1 / ({x} * log(10))")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / (x * math.log(10))


class Erf(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.erf(x)

    @derivative("2 / sqrt(pi) * exp(-{x}**2)")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (2 / math.sqrt(math.pi) * (-(x * x)).exp())


class Logit(RealFunction):
    eps: float | None = None

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        def log_odds(p: Array) -> Array:
            if self.eps is not None:
                p = xp.minimum(xp.maximum(p, self.eps), 1 - self.eps)
            return xp.log(p / (1 - p))

        return in_float32(log_odds, x)

    @derivative("1 / ({x} * (1 - {x}))")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        edge, outside = (0.0, math.nan) if self.eps is None else (self.eps, 0.0)
        beyond = ~((x >= edge) & (x <= 1 - edge))
        inner = x.masked_fill(beyond, 0.5)  # keeps the second derivative free of 0 * inf
        return (grad / (inner * (1 - inner))).masked_fill(beyond, outside)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        if self.eps is None:
            return super().formula(position, shapes)
        return "1 / ({x} * (1 - {x})) if {eps} <= {x} <= 1 - {eps} else 0"
