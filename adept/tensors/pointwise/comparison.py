"""Comparisons and tests."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.ops.pointwise import comparison as ops
from adept.tensors.arguments import need_tensors
from adept.tensors.core import Operand
from adept.tensors.dispatch import apply
from adept.tensors.memory.writes import in_place
from adept.tensors.pointwise.forms import into, operator, present

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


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


class ComparisonMethods:
    __slots__ = ()

    eq, eq_ = eq, in_place(eq)
    ne, ne_ = ne, in_place(ne)
    lt, lt_ = lt, in_place(lt)
    le, le_ = le, in_place(le)
    gt, gt_ = gt, in_place(gt)
    ge, ge_ = ge, in_place(ge)
    isnan = isnan
    isinf = isinf
    isfinite = isfinite
    isposinf = isposinf
    isneginf = isneginf
    isclose = isclose
    allclose = allclose
    equal = equal
    not_equal, not_equal_ = ne, ne_
    less, less_ = lt, lt_
    less_equal, less_equal_ = le, le_
    greater, greater_ = gt, gt_
    greater_equal, greater_equal_ = ge, ge_

    __eq__ = operator(ops.Eq())  # type: ignore[assignment]
    __ne__ = operator(ops.Ne())  # type: ignore[assignment]
    __lt__, __le__ = operator(ops.Lt()), operator(ops.Le())
    __gt__, __ge__ = operator(ops.Gt()), operator(ops.Ge())
