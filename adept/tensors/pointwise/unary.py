"""Mathematical functions of one tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops.pointwise import rounding, unary as ops
from adept.tensors.arguments import number
from adept.tensors.dispatch import apply
from adept.tensors.memory.writes import in_place
from adept.tensors.pointwise.forms import into

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "abs", "absolute", "ceil", "erf", "exp", "exp2", "expm1", "fix", "floor", "frac", "log",
    "log1p", "log2", "log10", "logit", "reciprocal", "relu", "relu_", "round", "rsqrt", "sgn",
    "sigmoid", "sign", "sqrt", "square", "tanh", "trunc",
]  # fmt: skip


def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The size of each element, without its sign. Its gradient at 0 is 0."""
    return into(out, apply(ops.Abs(), input))


def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1, by the sign of each element."""
    return into(out, apply(rounding.Sign(), input))


def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / input`."""
    return into(out, apply(ops.Reciprocal(), input))


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element times itself."""
    return into(out, apply(ops.Square(), input))


def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
    return into(out, apply(ops.Sqrt(), input))


def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / sqrt(input)`."""
    return into(out, apply(ops.Rsqrt(), input))


def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
    return into(out, apply(ops.Exp(), input))


def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """2 to the power of each element."""
    return into(out, apply(ops.Exp2(), input))


def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(input) - 1`, accurate near 0."""
    return into(out, apply(ops.Expm1(), input))


def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
    return into(out, apply(ops.Log(), input))


def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(1 + input)`, accurate near 0."""
    return into(out, apply(ops.Log1p(), input))


def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The base-2 logarithm of each element."""
    return into(out, apply(ops.Log2(), input))


def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The base-10 logarithm of each element."""
    return into(out, apply(ops.Log10(), input))


def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function of each element."""
    return into(out, apply(ops.Erf(), input))


def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return into(out, apply(ops.Tanh(), input))


def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / (1 + exp(-input))`, element by element."""
    return into(out, apply(ops.Sigmoid(), input))


def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of sigmoid. With `eps`, the input is first clamped to `[eps, 1 - eps]`."""
    return into(out, apply(ops.Logit(None if eps is None else number(eps, "eps")), input))


def relu(input: Tensor) -> Tensor:
    """`max(input, 0)`, element by element. Its gradient at 0 is 0."""
    return apply(ops.Relu(), input)


def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded down."""
    return into(out, apply(rounding.Floor(), input))


def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded up."""
    return into(out, apply(rounding.Ceil(), input))


def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded towards zero."""
    return into(out, apply(rounding.Trunc(), input))


def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element rounded to `decimals` places. A half goes to the even neighbour."""
    return into(out, apply(rounding.Round(decimals), input))


def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """What `trunc` cuts off each element."""
    return into(out, apply(rounding.Frac(), input))


relu_ = in_place(relu)
absolute = abs
sgn = sign
fix = trunc
