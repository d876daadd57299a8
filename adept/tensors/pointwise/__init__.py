"""Functions that work element by element."""

from adept.tensors.pointwise.arithmetic import ArithmeticMethods, add, div, mul, neg, pow, sub
from adept.tensors.pointwise.comparison import ComparisonMethods, bitwise_not, masked_fill
from adept.tensors.pointwise.unary import UnaryMethods, exp, log, relu, sigmoid, sqrt, square, tanh

__all__ = [
    "add",
    "bitwise_not",
    "div",
    "exp",
    "log",
    "masked_fill",
    "mul",
    "neg",
    "pow",
    "relu",
    "sigmoid",
    "sqrt",
    "square",
    "sub",
    "tanh",
]


class PointwiseMethods(ArithmeticMethods, ComparisonMethods, UnaryMethods):
    __slots__ = ()
