"""The relatives of the error function and of the gamma function."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from adept.backend.foreign import refuse_pytorch
from adept.ops.pointwise import special as ops
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.pointwise.forms import into
from adept.tensors.pointwise.selection import where

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["digamma", "erfc", "erfinv", "lgamma", "polygamma", "xlogy"]


def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 - erf(input)`, accurate also where that is tiny."""
    return into(out, apply(ops.Erfc(), input))


def erfinv(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `erf`, for elements from -1 to 1."""
    return into(out, apply(ops.Erfinv(), input))


def lgamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The log of the size of the gamma function: `log((n - 1)!)` at an integer n."""
    return into(out, apply(ops.Lgamma(), input))


def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return into(out, apply(ops.Digamma(), input))


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if operator.index(n) < 0:
        raise RuntimeError(f"polygamma needs an n of 0 or more, not {n}.")
    return into(out, apply(ops.Polygamma(operator.index(n)) if n else ops.Digamma(), input))


def polygamma_method(self: Tensor, n: int) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return polygamma(n, self)


def xlogy(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * log(other)`, which is 0 where `input` is, unless `other` is NaN."""
    return into(out, times_log(input, other, 0))


def times_log(x: Operand, y: Operand, shift: int) -> Tensor:
    """`x * log(shift + y)`, for a shift of 0 or 1, with 0 in place of `0 * inf`."""
    refuse_pytorch("xlogy", x, y)
    if not isinstance(y, TensorCore):
        if not isinstance(x, TensorCore):
            raise TypeError("One of the two operands must be a tensor.")
        y = x.new_full((), y, dtype=(x * 1.0).dtype)
    y = where((x == 0) & ((y <= -shift) | y.isinf()), 1 - shift, y)
    return x * (y.log1p() if shift else y.log())
