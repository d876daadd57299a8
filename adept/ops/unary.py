"""Mathematical functions of one operand."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class RealFunction(Elementwise):
    """A function whose result is floating-point, whatever it is given."""

    promotion = Promotion.FLOAT


class Square(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x * x

    @derivative("2 * {x}")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (2 * x)


class Sqrt(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.sqrt(x)

    @derivative("1 / (2 * {out})")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad / (2 * out)


class Exp(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.exp(x)

    @derivative("{out}")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * out


class Log(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.log(x)

    @derivative("1 / {x}")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad / x


class Tanh(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.tanh(x)

    @derivative("1 - {out}**2")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (1 - out * out)


class Sigmoid(RealFunction):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return 1 / (1 + xp.exp(-x))  # where exp overflows this gives 0, which is right

    @derivative("{out} * (1 - {out})")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad * (out * (1 - out))


class Relu(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.maximum(x, 0)

    @derivative("({out} > 0)")
    def grad_x(self, grad: Tensor, out: Tensor) -> Tensor:
        return grad.masked_fill(out <= 0, 0)  # not a product: inf * 0 would be NaN
