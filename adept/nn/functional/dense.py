"""The fully connected layer."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.ops.layers.linear import Linear
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for an input (..., in), a weight (out, in) and a bias (out,)."""
    return apply(Linear(), input, weight, bias)
