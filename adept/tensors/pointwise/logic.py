"""Logic on whole elements, and on their bits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops.pointwise import comparison as ops
from adept.tensors.arguments import number
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.pointwise.forms import into

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "logical_and", "logical_not", "logical_or", "logical_xor",
]  # fmt: skip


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
