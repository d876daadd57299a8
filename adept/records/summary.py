"""Statistics and thumbnails, computed on an array's own device and fetched in batches."""

from __future__ import annotations

import functools
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.backend.devices import Device
from adept.backend.dtypes import is_floating
from adept.records.figures import FIGURES, as_floats, figures_of, scan, suits_scan
from adept.records.measure import Placed, download_together

MOST_ROWS, MOST_COLUMNS = 32, 48
HISTOGRAM_BINS = 24
MOST_SPELT_OUT = 16  # elements; a card may show each of so few, so they always have a thumbnail
NO_GRID = np.zeros((0, 0))
_BINNED_AT_ONCE = 1 << 16  # each takes some forty bytes meanwhile
_RARE = 10  # at most one element in so many


@dataclass(frozen=True, eq=False)
class Summary:
    """What is shown of an array. Mean, spread, norm and range are those of the finite elements."""

    shape: Shape
    whole_numbers: bool
    grid: HostArray  # as a matrix; where that is large, an element for each block; or empty
    mean: float
    std: float
    norm: float
    low: float
    high: float
    zeros: int
    infs: int
    nans: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_finite(self) -> bool:
        return not (self.infs or self.nans)

    @property
    def whole_norm(self) -> float:
        """Of all the elements: NaN if one is, else inf if one is."""
        return math.nan if self.nans else math.inf if self.infs else self.norm

    @property
    def has_thumbnail(self) -> bool:
        """False if it has no elements, or if there was room for its figures only."""
        return self.grid.size > 0

    @property
    def peak(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def by_extreme(self) -> bool:
        return bool(has_rare_extremes(self.size, self.zeros, self.infs))

    @property
    def pooling(self) -> str:
        """What a cell of `grid` is, in words; empty if it is simply an element."""
        rows, columns = block_shape(matrix_shape(self.shape))
        if rows * columns == 1:
            return ""
        which = "the most extreme" if self.by_extreme else "one"
        return f"{which} of {rows}×{columns} elements (a NaN or outlier, if there is any)"

    @property
    def item(self) -> float:
        return float(self.grid.item(0))


def matrix_shape(shape: Shape) -> tuple[int, int]:
    """The last dimension runs across; all the others are stacked down."""
    return math.prod(shape[:-1]), shape[-1] if shape else 1


def block_shape(matrix: Shape, most: Shape = (MOST_ROWS, MOST_COLUMNS)) -> tuple[int, int]:
    return max(-(-matrix[0] // most[0]), 1), max(-(-matrix[1] // most[1]), 1)


def pool(xp: ArrayModule, matrix: Array, block: Shape, by_extreme: Array, usual: Array) -> Array:
    """One element for each block. A NaN always wins, so none is hidden.

    Otherwise it is a sample, which keeps the look of the whole; or with `by_extreme` the element
    of largest magnitude, for a matrix in which what matters is rare. So it is, too, in a block
    with a finite element larger than `usual`.
    """
    if block == (1, 1):
        return matrix
    return _choose(xp, matrix, block, _extremes(xp, matrix, block), by_extreme, usual)


def _extremes(xp: ArrayModule, matrix: Array, block: Shape) -> tuple[Array, Array]:
    """The lowest and the highest element of each block."""
    if isinstance(matrix, np.ndarray) and matrix.strides[0] < matrix.strides[1]:
        low, high = _extremes(xp, matrix.T, block[::-1])  # in the order of its memory
        return low.T, high.T
    low, high = (
        as_floats(_reduce_rows(xp, _reduce_rows(xp, matrix, block[0], how).T, block[1], how).T)
        for how in ("min", "max")
    )
    return low, high


def _choose(
    xp: ArrayModule,
    matrix: Array,
    block: Shape,
    extremes: tuple[Array, Array],
    by_extreme: Array,
    usual: Array,
) -> Array:
    low, high = extremes
    extreme = xp.where(high >= -low, high, low)
    sample_of = _host_sample if isinstance(matrix, np.ndarray) else functools.partial(_sample, xp)
    rows, columns = map(sample_of, matrix.shape, block)
    stands_out = xp.isfinite(extreme) & (xp.abs(extreme) > usual)
    sample = as_floats(matrix[rows.reshape((-1, 1)), columns])
    return xp.where(xp.isnan(extreme) | by_extreme | stands_out, extreme, sample)


def _sample(xp: ArrayModule, size: int, block: int) -> Array:
    """A position in each block, at uneven offsets, so that no regular pattern is in step."""
    number = xp.arange(-(-size // block))
    return xp.minimum(number * block + number * 618 % 1000 * block // 1000, size - 1)


_host_sample = functools.lru_cache(maxsize=64)(functools.partial(_sample, np))


def usual_size(mean: Any, std: Any) -> Any:
    """Beyond this magnitude an element is an outlier."""
    return abs(mean) + 5 * std


def has_rare_extremes(size: int, zeros: Any, infs: Any) -> Any:
    """Whether sampling would miss a few infs, or the few elements that are not zero."""
    return ((infs > 0) & (infs * _RARE <= size)) | ((size - zeros) * _RARE <= size)


def _reduce_rows(xp: ArrayModule, matrix: Array, block: int, how: str) -> Array:
    if block == 1:
        return matrix
    rows, columns = matrix.shape
    whole = rows - rows % block
    groups = [matrix[:whole].reshape((-1, block, columns))] if whole else []
    groups += [matrix[whole:].reshape((1, -1, columns))] if whole < rows else []
    return xp.concatenate([getattr(group, how)(axis=1) for group in groups])


def reduce(xp: ArrayModule, array: Array) -> Array:
    """A small new vector for `read`: the array's figures, then its grid. Nothing is waited for."""
    matrix = array.reshape(matrix_shape(array.shape))
    if matrix.size <= 1:
        return matrix.ravel().astype(np.float64)
    block = block_shape(matrix.shape)
    if block == (1, 1):
        return xp.concatenate([figures_of(xp, matrix), matrix.ravel().astype(np.float64)])
    if suits_scan(matrix):
        return with_grid(xp, matrix, *scan(matrix, block))
    extremes = _extremes(xp, matrix, block)
    return with_grid(xp, matrix, figures_of(xp, matrix, extremes), extremes)


def with_grid(
    xp: ArrayModule, matrix: Array, figures: Array, extremes: tuple[Array, Array]
) -> Array:
    """`reduce`, given the figures and each block's lowest and highest element."""
    by_extreme = has_rare_extremes(matrix.size, figures[5], figures[6])
    usual = usual_size(figures[0], figures[1])
    grid = _choose(xp, matrix, block_shape(matrix.shape), extremes, by_extreme, usual)
    return xp.concatenate([figures, grid.ravel().astype(np.float64)])


def read(shape: Shape, dtype: np.dtype[Any], measured: HostArray) -> Summary:
    """From what `reduce` made of an array with this shape and dtype, or from its figures alone."""
    whole, (rows, columns) = not is_floating(dtype), matrix_shape(shape)
    if rows * columns == 0:
        return Summary(shape, whole, NO_GRID, 0, 0, 0, 0, 0, 0, 0, 0)
    if rows * columns == 1:
        x = float(measured[0])
        counts = int(x == 0), int(math.isinf(x)), int(math.isnan(x))
        x = x if math.isfinite(x) else 0.0
        return Summary(shape, whole, measured.reshape(1, 1), x, 0, abs(x), x, x, *counts)
    mean, std, norm, low, high, zeros, infs, nans = measured[:FIGURES].tolist()
    norm = min(norm, sys.float_info.max)  # inf would say that an element is
    low, high = (low, high) if low <= high else (0.0, 0.0)
    bands = -(-rows // block_shape((rows, columns))[0])
    grid = measured[FIGURES:].reshape(bands, -1) if measured.size > FIGURES else NO_GRID
    return Summary(shape, whole, grid, mean, std, norm, low, high, *map(int, (zeros, infs, nans)))


class Batch:
    """Arrays to summarise. Each is reduced as it comes, so that none has to stay in memory."""

    def __init__(self) -> None:
        self._kinds: list[tuple[Shape, np.dtype[Any]]] = []
        self._measured: list[Placed] = []

    def add(self, array: Array, device: Device) -> None:
        self._kinds.append((array.shape, array.dtype))
        self._measured.append((device._backend.run(reduce, array), device))

    def summaries(self) -> list[Summary]:
        return [
            read(*kind, host) for kind, host in zip(self._kinds, download_together(self._measured))
        ]


def summarise(array: Array, device: Device) -> Summary:
    batch = Batch()
    batch.add(array, device)
    return batch.summaries()[0]


def histogram(array: Array, device: Device, summary: Summary) -> list[int]:
    """How many finite elements fall in each of the equal bins from the lowest to the highest."""

    def count(xp: ArrayModule) -> Array:
        elements, counts = array.ravel(), xp.zeros(HISTOGRAM_BINS + 1, dtype=np.int64)
        half_span = summary.high / 2 - summary.low / 2 or 1.0  # halves cannot overflow
        for start in range(0, elements.size, _BINNED_AT_ONCE):
            flat = elements[start : start + _BINNED_AT_ONCE].astype(np.float64)
            place = xp.floor((flat / 2 - summary.low / 2) / half_span * HISTOGRAM_BINS)
            place = xp.clip(place, 0, HISTOGRAM_BINS - 1)
            bins = xp.where(xp.isfinite(flat), place, HISTOGRAM_BINS).astype(np.int64)
            xp.add_at(counts, bins, xp.ones(flat.shape, dtype=np.int64))
        return counts

    return [int(n) for n in device._backend.download(device._backend.run(count))[:-1]]
