"""Arithmetic, as functions, methods and operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.graph.op import Op
from adept.ops import arithmetic as ops
from adept.tensors.core import Number, Operand, TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.writes import assign, in_place

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


_OPERAND_TYPES = (TensorCore, float, int, np.number, np.bool_, np.ndarray)


def operator(op: Op) -> Callable[[Tensor, Operand], Tensor]:
    """The method behind `tensor <op> other`."""

    def method(self: Tensor, other: Operand) -> Any:
        return apply(op, self, other) if isinstance(other, _OPERAND_TYPES) else NotImplemented

    return method


def reflected(op: Op) -> Callable[[Tensor, Operand], Tensor]:
    """The method behind `other <op> tensor`."""

    def method(self: Tensor, other: Operand) -> Any:
        return apply(op, other, self) if isinstance(other, _OPERAND_TYPES) else NotImplemented

    return method


def augmented(op: Op) -> Callable[[Tensor, Operand], Tensor]:
    """The method behind `tensor <op>= other`."""

    def method(self: Tensor, other: Operand) -> Any:
        if not isinstance(other, _OPERAND_TYPES):
            return NotImplemented
        return assign(self, apply(op, self, other))

    return method


def add(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input + alpha * other`, with broadcasting."""
    return apply(ops.Add(), input, other if alpha == 1 else other * alpha)


def sub(input: Tensor, other: Operand, *, alpha: Number = 1) -> Tensor:
    """`input - alpha * other`, with broadcasting."""
    return apply(ops.Sub(), input, other if alpha == 1 else other * alpha)


def mul(input: Tensor, other: Operand) -> Tensor:
    """`input * other`, element by element, with broadcasting."""
    return apply(ops.Mul(), input, other)


def div(input: Tensor, other: Operand) -> Tensor:
    """`input / other`, element by element, with broadcasting."""
    return apply(ops.Div(), input, other)


def pow(input: Tensor, exponent: Operand) -> Tensor:
    """`input ** exponent`, element by element, with broadcasting."""
    return apply(ops.Pow(), input, exponent)


def neg(input: Tensor) -> Tensor:
    """`-input`."""
    return apply(ops.Neg(), input)


class ArithmeticMethods:
    __slots__ = ()

    add, add_ = add, in_place(add)
    sub, sub_ = sub, in_place(sub)
    mul, mul_ = mul, in_place(mul)
    div, div_ = div, in_place(div)
    pow, pow_ = pow, in_place(pow)
    neg, neg_ = neg, in_place(neg)

    __add__, __radd__, __iadd__ = operator(ops.Add()), reflected(ops.Add()), augmented(ops.Add())
    __sub__, __rsub__, __isub__ = operator(ops.Sub()), reflected(ops.Sub()), augmented(ops.Sub())
    __mul__, __rmul__, __imul__ = operator(ops.Mul()), reflected(ops.Mul()), augmented(ops.Mul())
    __pow__, __rpow__, __ipow__ = operator(ops.Pow()), reflected(ops.Pow()), augmented(ops.Pow())
    __truediv__ = operator(ops.Div())
    __rtruediv__ = reflected(ops.Div())
    __itruediv__ = augmented(ops.Div())
    __neg__ = neg
