"""Arithmetic on two operands, with broadcasting. Either may be a Python number."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion, derivative
from adept.ops.half import in_float32

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Add(Elementwise):
    on_arrays = True

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a + b

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("1")
    def grad_b(self, grad: Tensor) -> Tensor:
        return grad


class Sub(Elementwise):
    on_arrays = True

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        if (a if hasattr(a, "dtype") else b).dtype.kind == "b":
            raise RuntimeError("Booleans cannot be subtracted. Use a ^ b, or ~mask to invert one.")
        return a - b

    @derivative("1")
    def grad_a(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("-1")
    def grad_b(self, grad: Tensor) -> Tensor:
        return -grad


class Mul(Elementwise):
    on_arrays = scales = True

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        out = a * b
        return out if out.itemsize > 2 else in_float32(xp.multiply, a, b)  # b may exceed float16

    @derivative("{b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad * b

    @derivative("{a}")
    def grad_b(self, grad: Tensor, a: Tensor) -> Tensor:
        return grad * a


class Div(Elementwise):
    promotion = Promotion.FLOAT
    on_arrays = scales = True

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        out = a / b
        return out if out.itemsize > 2 else in_float32(xp.divide, a, b)

    @derivative("1 / {b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad / b

    @derivative("-{a} / {b}**2")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return -grad * (a / b / b)  # b * b could overflow where the answer does not


class Pow(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        if not hasattr(b, "dtype"):
            if b < 0 and a.dtype.kind != "f":
                raise RuntimeError("Integers cannot be raised to a negative power. Use .float().")
            if b == 3 and a.itemsize > 2:  # a general power is slow
                return a * a * a
            if b == -0.5:
                return 1 / xp.sqrt(a)
            return (a**b).astype(a.dtype, copy=False)  # NumPy turns booleans into int8
        if b.dtype.kind == "i":  # negative powers truncate to 0, except those of 1 and -1
            return a ** xp.where(b < 0, b % 2, b) * ((b >= 0) | (a == 1) | (a == -1))
        return a**b

    @derivative("zero_where({b} * {a}**({b} - 1), {a} == 0 and {b} == 0)")
    def grad_a(self, grad: Tensor, a: Tensor, b: Any) -> Tensor:
        if isinstance(b, int | float):
            if b == 0:
                return grad.new_zeros(grad.shape)
            return grad * (b * (a if b == 2 else a ** (b - 1)))
        # a**0 is flat, even at a = 0 where the formula would give 0 * inf.
        slope: Tensor = b * a ** (b - 1).masked_fill((b == 0) & ((a == 0) | a.isnan()), 0)
        return grad * slope

    @derivative("zero_where({out} * log({a}), {a} == 0 and {b} >= 0)")
    def grad_b(self, grad: Tensor, a: Any, b: Tensor, out: Tensor) -> Tensor:
        base = out.new_full((), a) if isinstance(a, int | float) else a
        # 0**b is flat for b >= 0, where the formula would give 0 * -inf.
        return grad * (out * base.masked_fill((base == 0) & (b >= 0), 1).log())


class Neg(Elementwise):
    on_arrays = True

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind == "b":
            raise RuntimeError("Booleans cannot be negated. To invert a mask, use ~mask.")
        return -x

    @derivative("-1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return -grad


class Addcmul(Elementwise):
    value: float

    def forward(self, xp: ArrayModule, x: Array, a: Array, b: Array) -> Array:
        return in_float32(lambda x, a, b: x + self.value * a * b, x, a, b)

    @derivative("1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("{value} * {b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad * (b * self.value)

    @derivative("{value} * {a}")
    def grad_b(self, grad: Tensor, a: Tensor) -> Tensor:
        return grad * (a * self.value)


class Addcdiv(Elementwise):
    promotion = Promotion.FLOAT
    value: float

    def forward(self, xp: ArrayModule, x: Array, a: Array, b: Array) -> Array:
        return in_float32(lambda x, a, b: x + self.value * a / b, x, a, b)

    @derivative("1")
    def grad_x(self, grad: Tensor) -> Tensor:
        return grad

    @derivative("{value} / {b}")
    def grad_a(self, grad: Tensor, b: Tensor) -> Tensor:
        return grad * (self.value / b)

    @derivative("-{value} * {a} / {b}**2")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return grad * (a / b / b * -self.value)


class Lerp(Elementwise):
    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, start: Array, end: Array, weight: Array) -> Array:
        def blend(start: Array, end: Array, weight: Array) -> Array:
            # Measured from the nearer end, so that weights of 0 and 1 are exact.
            gap, near = end - start, abs(weight) < 0.5
            if isinstance(near, bool):
                return start + weight * gap if near else end - (1 - weight) * gap
            return xp.where(near, start + weight * gap, end - (1 - weight) * gap)

        return in_float32(blend, start, end, weight)

    @derivative("1 - {weight}")
    def grad_start(self, grad: Tensor, weight: Tensor) -> Tensor:
        return grad * (1 - weight)

    @derivative("{weight}")
    def grad_end(self, grad: Tensor, weight: Tensor) -> Tensor:
        return grad * weight

    @derivative("{end} - {start}")
    def grad_weight(self, grad: Tensor, start: Tensor, end: Tensor) -> Tensor:
        return grad * (end - start)


class Logaddexp(Elementwise):
    promotion = Promotion.FLOAT

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logaddexp(a, b)

    @derivative("sigmoid({a} - {b})")
    def grad_a(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return grad * (a - b).sigmoid()

    @derivative("sigmoid({b} - {a})")
    def grad_b(self, grad: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return grad * (b - a).sigmoid()
