"""Comparisons and tests."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.ops.pointwise import comparison as ops
from adept.tensors.arguments import need_tensors
from adept.tensors.core import Operand
from adept.tensors.dispatch import apply
from adept.tensors.pointwise.forms import into, present

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "allclose", "eq", "equal", "ge", "greater", "greater_equal", "gt", "isclose", "isfinite",
    "isinf", "isnan", "isneginf", "isposinf", "le", "less", "less_equal", "lt", "ne", "not_equal",
]  # fmt: skip


def eq(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input == other`, element by element."""
    return into(out, apply(ops.Eq(), present(input), present(other)))


def ne(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input != other`, element by element."""
    return into(out, apply(ops.Ne(), present(input), present(other)))


def lt(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input < other`, element by element."""
    return into(out, apply(ops.Lt(), input, other))


def le(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input <= other`, element by element."""
    return into(out, apply(ops.Le(), input, other))


def gt(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input > other`, element by element."""
    return into(out, apply(ops.Gt(), input, other))


def ge(input: Tensor, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input >= other`, element by element."""
    return into(out, apply(ops.Ge(), input, other))


def isnan(input: Tensor) -> Tensor:
    """Whether each element is NaN."""
    return apply(ops.Isnan(), input)


def isinf(input: Tensor) -> Tensor:
    """Whether each element is infinite, of either sign."""
    return apply(ops.Isinf(), input)


def isfinite(input: Tensor) -> Tensor:
    """Whether each element is neither NaN nor infinite."""
    return apply(ops.Isfinite(), input)


def isposinf(input: Tensor) -> Tensor:
    """Whether each element is plus infinity."""
    return input == math.inf


def isneginf(input: Tensor) -> Tensor:
    """Whether each element is minus infinity."""
    return input == -math.inf


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, element by element."""
    need_tensors("isclose", input, other)
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"Tolerances cannot be negative, but got rtol={rtol} and atol={atol}.")
    return apply(ops.Isclose(float(rtol), float(atol), equal_nan), input, other)


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for every element."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    need_tensors("equal", input, other)
    return input.shape == other.shape and bool((input == other).all())


not_equal = ne
less = lt
less_equal = le
greater = gt
greater_equal = ge
