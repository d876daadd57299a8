"""Counting how many values fall into each of a row of bins. The counts have no gradient."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from adept.backend.dtypes import float64
from adept.backend.foreign import refuse_pytorch
from adept.graph.op import ShapeError
from adept.tensors.arguments import need_tensors, number
from adept.tensors.core import TensorCore
from adept.tensors.creation.ranges import linspace
from adept.tensors.reductions.searching import bucketize

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["histc", "histogram"]


class Histogram(NamedTuple):
    """What `histogram` returns. There is one more edge than there are bins."""

    hist: Tensor
    bin_edges: Tensor


def _values(name: str, input: Tensor) -> Tensor:
    need_tensors(name, input)
    if not input.dtype.is_floating_point:
        raise RuntimeError(f"{name} needs floats, not {input.dtype.name}. Convert with .float().")
    return input.detach().flatten()


def _span(
    values: Tensor, bins: int, ends: Sequence[float] | None, margin: float
) -> tuple[float, float]:
    """The outer edges: `ends`, or else those of the data. Equal ones move apart by `margin`."""
    if operator.index(bins) < 1:
        raise RuntimeError(f"A histogram needs at least 1 bin, not {bins}.")
    if ends is None:
        ends = [end.item() for end in values.aminmax()] if len(values) else (0, 1)
    if len(ends) != 2:
        raise RuntimeError(f"A histogram's range is two numbers, not {ends!r}.")
    low, high = (number(end, "An end of the range") for end in ends)
    if not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"A histogram needs a finite, rising range, not [{low}, {high}].")
    return (low - margin, high + margin) if low == high else (low, high)


def _tally(places: Tensor, inside: Tensor, bins: int, weights: Tensor | None = None) -> Tensor:
    """The last bin includes its right edge. Summed in float64: float32 stops counting at 2**24."""
    amounts = inside if weights is None else weights.masked_fill(~inside, 0)
    places = places.masked_fill(~inside, 0).long().clamp(max=bins - 1)
    return places.new_zeros(bins, dtype=float64).index_add(0, places, amounts.double())


def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    """The number of elements in each bin, or the sum of their `weight`, and the bins' edges.

    `bins` is a tensor of rising edges, or how many equal bins span `range`, by default that of the
    data. `density=True` scales the result so that its area is 1.
    """
    values = _values("histogram", input)
    if weight is not None:
        need_tensors("histogram", weight)
        if weight.shape != input.shape:
            raise ShapeError(f"weight needs the input's shape, not {tuple(weight.shape)}.")
        weight = weight.detach().flatten()
    if isinstance(bins, TensorCore):
        if range is not None:
            raise TypeError("histogram takes a tensor of edges or a range, not both.")
        if bins.ndim != 1 or len(bins) < 2:
            raise ShapeError(f"bins needs to be a vector of 2 or more, not {tuple(bins.shape)}.")
        edges = bins.detach().clone()
    else:
        refuse_pytorch("histogram", bins)
        low, high = _span(values, bins, range, 0.5)
        edges = linspace(low, high, bins + 1, dtype=values.dtype, device=values.device)
    inside = (values >= edges[0]) & (values <= edges[-1])
    hist = _tally(bucketize(values, edges, right=True) - 1, inside, len(edges) - 1, weight)
    if density:
        hist = hist / hist.sum() / edges.diff()
    return Histogram(hist.to(values.dtype), edges)


def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The number of elements in each of `bins` equal bins from `min` to `max`.

    If those two are equal, the bins span the data.
    """
    values = _values("histc", input)
    low, high = _span(values, bins, None if min == max else (min, max), 1)
    if values.dtype.itemsize < 4:  # the product below would overflow
        values = values.float()
    inside = (values >= low) & (values <= high)
    return _tally((values - low) * bins / (high - low), inside, bins).to(input.dtype)
