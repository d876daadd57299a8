"""Comparisons, logic, and choosing by a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend import dtypes
from adept.ops import comparison as ops
from adept.tensors.core import Operand
from adept.tensors.dispatch import apply
from adept.tensors.pointwise.arithmetic import operator
from adept.tensors.writes import in_place

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def bitwise_not(input: Tensor) -> Tensor:
    """`~input`, for booleans and integers."""
    return apply(ops.BitwiseNot(), input)


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    """`input`, with `value` wherever the boolean `mask` is true."""
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_fill needs a boolean mask, not {mask.dtype.name}.")
    return apply(ops.MaskedFill(), input, mask, value)


class ComparisonMethods:
    __slots__ = ()

    masked_fill, masked_fill_ = masked_fill, in_place(masked_fill)

    __eq__ = operator(ops.Eq())  # type: ignore[assignment]
    __ne__ = operator(ops.Ne())  # type: ignore[assignment]
    __lt__, __le__ = operator(ops.Lt()), operator(ops.Le())
    __gt__, __ge__ = operator(ops.Gt()), operator(ops.Ge())
    __and__ = operator(ops.BitwiseAnd())
    __invert__ = bitwise_not
