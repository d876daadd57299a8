"""Logic on whole elements, and on their bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops.pointwise import comparison as ops
from adept.tensors.arguments import number
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.memory.writes import in_place
from adept.tensors.pointwise.forms import into, operators

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _truth(operand: Operand) -> Operand:
    """A number as a bool, since CuPy refuses one that the other operand's dtype cannot hold."""
    return operand if isinstance(operand, TensorCore) else bool(number(operand, "An operand"))


def logical_and(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Whether both are other than zero, element by element."""
    return into(out, apply(ops.LogicalAnd(), _truth(input), _truth(other)))


def logical_or(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Whether either is other than zero, element by element."""
    return into(out, apply(ops.LogicalOr(), _truth(input), _truth(other)))


def logical_xor(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """Whether exactly one is other than zero, element by element."""
    return into(out, apply(ops.LogicalXor(), _truth(input), _truth(other)))


def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is zero."""
    return into(out, apply(ops.LogicalNot(), input))


def bitwise_and(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input & other`, for booleans and integers."""
    return into(out, apply(ops.BitwiseAnd(), input, other))


def bitwise_or(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input | other`, for booleans and integers."""
    return into(out, apply(ops.BitwiseOr(), input, other))


def bitwise_xor(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input ^ other`, for booleans and integers."""
    return into(out, apply(ops.BitwiseXor(), input, other))


def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`~input`, for booleans and integers."""
    return into(out, apply(ops.BitwiseNot(), input))


def bitwise_left_shift(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input << other`, for integers."""
    return into(out, apply(ops.BitwiseLeftShift(), input, other))


def bitwise_right_shift(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input >> other`, for integers."""
    return into(out, apply(ops.BitwiseRightShift(), input, other))


class LogicMethods:
    __slots__ = ()

    logical_and, logical_and_ = logical_and, in_place(logical_and)
    logical_or, logical_or_ = logical_or, in_place(logical_or)
    logical_xor, logical_xor_ = logical_xor, in_place(logical_xor)
    logical_not, logical_not_ = logical_not, in_place(logical_not)
    bitwise_and, bitwise_and_ = bitwise_and, in_place(bitwise_and)
    bitwise_or, bitwise_or_ = bitwise_or, in_place(bitwise_or)
    bitwise_xor, bitwise_xor_ = bitwise_xor, in_place(bitwise_xor)
    bitwise_not, bitwise_not_ = bitwise_not, in_place(bitwise_not)
    bitwise_left_shift, bitwise_left_shift_ = bitwise_left_shift, in_place(bitwise_left_shift)
    bitwise_right_shift, bitwise_right_shift_ = bitwise_right_shift, in_place(bitwise_right_shift)

    __and__, __rand__, __iand__ = operators(ops.BitwiseAnd())
    __or__, __ror__, __ior__ = operators(ops.BitwiseOr())
    __xor__, __rxor__, __ixor__ = operators(ops.BitwiseXor())
    __lshift__, __rlshift__, __ilshift__ = operators(ops.BitwiseLeftShift())
    __rshift__, __rrshift__, __irshift__ = operators(ops.BitwiseRightShift())
    __invert__ = bitwise_not
