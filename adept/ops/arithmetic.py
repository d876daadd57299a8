"""Arithmetic on two operands, with broadcasting. Either may be a Python number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Add(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a + b

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("1")
    def grad_b(self, grad: Tensor) -> Tensor:
        return grad


class Sub(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a - b

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("-1")
    def grad_b(self, grad: Tensor) -> Tensor:
        return -grad


class Mul(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a * b

    @derivative("{b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad * b

    @derivative("{a}")
    def grad_b(self, grad: Tensor, a: Tensor) -> Tensor:
        return grad * a


class Div(Elementwise):
    promotion = Promotion.FLOAT

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a / b

    @derivative("1 / {b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad / b

    @derivative("-{a} / {b}**2")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return -grad * (a / b / b)  # b * b could overflow where the answer does not


class Pow(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a**b

    @derivative("{b} * {a}**({b} - 1)")
    def grad_a(self, grad: Tensor, a: Tensor, b: Any) -> Tensor:
        if isinstance(b, int | float):
            return grad * 0 if b == 0 else grad * (b * (a if b == 2 else a ** (b - 1)))
        # a**0 is flat, even at a = 0 where the formula would give 0 * inf.
        slope: Tensor = b * a ** (b - 1).masked_fill((b == 0) & (a == 0), 0)
        return grad * slope

    @derivative("{out} * log({a})")
    def grad_b(self, grad: Tensor, a: Any, b: Tensor, out: Tensor) -> Tensor:
        base = out.new_full((), a) if isinstance(a, int | float) else a
        # 0**b is flat for b >= 0, where the formula would give 0 * -inf.
        return grad * (out * base.masked_fill((base == 0) & (b >= 0), 1).log())


class Neg(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return -x

    @derivative("-1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return -grad
