"""Activation functions, and dropout. At a kink each takes the slope that PyTorch does."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Op, Promotion, derivative
from adept.ops.structure.joining import Cat

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def log_sigmoid(xp: ArrayModule, x: Array) -> Array:
    """Written so that `exp` never overflows."""
    return xp.minimum(x, 0.0) - xp.log1p(xp.exp(-xp.abs(x)))


class Activation(Elementwise):
    promotion = Promotion.SAME_FLOAT
    fuses = True


class LeakyRelu(Activation):
    negative_slope: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        leak = x * self.negative_slope
        if 0 < self.negative_slope <= 1:
            return xp.maximum(x, leak)  # several times quicker than `where`
        return xp.where(x > 0, x, leak)

    @derivative("1 if {x} > 0 else {negative_slope}")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad.where(x > 0, grad * self.negative_slope)


class Prelu(Activation):
    def forward(self, xp: ArrayModule, x: Array, weight: Array) -> Array:
        return xp.where(x > 0, x, x * weight)

    @derivative("1 if {x} > 0 else {weight}")
    def grad_x(self, grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        return grad.where(x > 0, grad * weight)

    @derivative("0 if {x} > 0 else {x}")
    def grad_weight(self, grad: Tensor, x: Tensor) -> Tensor:
        return (grad * x).masked_fill(x > 0, 0)


class Elu(Activation):
    alpha: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.maximum(x, 0.0) + self.alpha * xp.expm1(xp.minimum(x, 0.0))

    @derivative("1 if {x} > 0 else {alpha} * exp({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        positive = x > 0
        return grad * (self.alpha * x.masked_fill(positive, 0).exp()).masked_fill(positive, 1)


class Selu(Elu):
    scale: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.scale * super().forward(xp, x)

    @derivative("{scale} if {x} > 0 else {scale} * {alpha} * exp({x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return super().grad_x(grad * self.scale, x)


class Hardtanh(Elementwise):
    fuses = True
    min_val: float
    max_val: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.minimum(xp.maximum(x, self.min_val), self.max_val)

    @derivative("1 if {min_val} < {x} < {max_val} else 0")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad.masked_fill(x <= self.min_val, 0).masked_fill(x >= self.max_val, 0)


class Relu6(Hardtanh):
    pass


class Silu(Activation):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x / (1 + xp.exp(-x))

    @derivative("sigmoid({x}) * (1 + {x} * (1 - sigmoid({x})))")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        gate = x.sigmoid()
        return grad * (gate * (1 + x * (1 - gate)))


class Hardswish(Activation):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x * (xp.minimum(xp.maximum(x + 3.0, 0.0), 6.0) / 6.0)

    @derivative("0 if {x} <= -3 else 1 if {x} >= 3 else {x} / 3 + 0.5")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (x / 3 + 0.5).masked_fill(x <= -3, 0).masked_fill(x >= 3, 1)


class Softplus(Activation):
    beta: float
    threshold: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        scaled = x * self.beta
        return xp.where(scaled > self.threshold, x, log_sigmoid(xp, -scaled) / -self.beta)

    @derivative("1 if {beta} * {x} > {threshold} else sigmoid({beta} * {x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        scaled = x * self.beta
        return grad * scaled.sigmoid().masked_fill(scaled > self.threshold, 1)


class Mish(Activation):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x * xp.tanh(-log_sigmoid(xp, -x))

    @derivative("let(t + {x} * sigmoid({x}) * (1 - t**2), t=tanh(softplus({x})))")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        gate = Softplus(1.0, 20.0).apply(x).tanh()
        return grad * (gate + x * x.sigmoid() * (1 - gate * gate))


class LogSigmoid(Activation):
    name = "logsigmoid"

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return log_sigmoid(xp, x)

    @derivative("sigmoid(-{x})")
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        return grad * (-x).sigmoid()


class Glu(Op):
    promotion = Promotion.SAME_FLOAT
    dim: int

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        before, half = [slice(None)] * self.dim, x.shape[self.dim] // 2
        return x[(*before, slice(half))] * xp.expit(x[(*before, slice(half, None))])

    @derivative(
        "let(cat({grad} * sigmoid(b), {grad} * a * sigmoid(b) * sigmoid(-b)), "
        "a=first_half({x}), b=second_half({x}))"
    )
    def grad_x(self, grad: Tensor, x: Tensor) -> Tensor:
        half = grad.shape[self.dim]
        value, gate = x.narrow(self.dim, 0, half), x.narrow(self.dim, half, half).sigmoid()
        passed = grad * gate
        return Cat(self.dim).apply(passed, passed * value * (1 - gate))


class Dropout(Activation):
    """The random `mask` is an operand, so the op gives the same result whenever it is run."""

    unpromoted = ("mask",)
    scale: float

    def forward(self, xp: ArrayModule, x: Array, mask: Array) -> Array:
        out = x * mask
        out *= self.scale
        return out

    @derivative("{mask} * {scale}")
    def grad_x(self, grad: Tensor, mask: Tensor) -> Tensor:
        return self.apply(grad, mask)
