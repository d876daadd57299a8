"""The area under sampled values."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.graph.op import ShapeError
from adept.tensors.arguments import need_tensors, real_dimension

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["trapezoid"]


def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1
) -> Tensor:
    """The integral along `dim`, joining the samples `y` by straight lines.

    They were taken at the points `x`, or else `dx` apart, which is 1 by default.
    """
    need_tensors("trapezoid", y, y if x is None else x)
    if x is not None and dx is not None:
        raise TypeError("trapezoid takes x or dx, not both.")
    dim = real_dimension("trapezoid", dim, y.ndim) - y.ndim  # from the right, as x broadcasts
    y = y.movedim(dim, -1)
    heights = (y[..., :-1] + y[..., 1:]) / 2
    if x is None:
        return heights.sum(-1) * (1 if dx is None else dx)
    if x.ndim > 1:
        x = x[(None,) * (y.ndim - x.ndim)].movedim(dim, -1)
    if x.shape[-1:] != y.shape[-1:]:
        raise ShapeError(f"trapezoid needs one point of x for each of the {y.shape[-1]} samples.")
    return (heights * x.diff()).sum(-1)
