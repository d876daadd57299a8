"""Mathematical functions of one tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops import unary as ops
from adept.tensors.dispatch import apply
from adept.tensors.writes import in_place

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def square(input: Tensor) -> Tensor:
    """Each element times itself."""
    return apply(ops.Square(), input)


def sqrt(input: Tensor) -> Tensor:
    """The square root of each element."""
    return apply(ops.Sqrt(), input)


def exp(input: Tensor) -> Tensor:
    """e to the power of each element."""
    return apply(ops.Exp(), input)


def log(input: Tensor) -> Tensor:
    """The natural logarithm of each element."""
    return apply(ops.Log(), input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent of each element."""
    return apply(ops.Tanh(), input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`, element by element."""
    return apply(ops.Sigmoid(), input)


def relu(input: Tensor) -> Tensor:
    """`max(input, 0)`, element by element."""
    return apply(ops.Relu(), input)


class UnaryMethods:
    __slots__ = ()

    square, square_ = square, in_place(square)
    sqrt, sqrt_ = sqrt, in_place(sqrt)
    exp, exp_ = exp, in_place(exp)
    log, log_ = log, in_place(log)
    tanh, tanh_ = tanh, in_place(tanh)
    sigmoid, sigmoid_ = sigmoid, in_place(sigmoid)
    relu, relu_ = relu, in_place(relu)
