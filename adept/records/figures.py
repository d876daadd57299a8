"""An array's statistics, a piece at a time, so that no large temporary is needed.

The figures are a float64 vector: the mean, spread, norm, lowest and highest of the finite
elements, then the counts of zeros, infs and NaNs. With no finite element, lowest > highest.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.backend.dtypes import is_floating

Moments: TypeAlias = tuple[float, float] | None

FIGURES = 8  # how many there are
_HOST_PIECE = 1 << 20  # it stays in the cache from one pass to the next
_DEVICE_PIECE = 1 << 22
_LEAST_FOR_BLAS = 1 << 12
_LEAST_FOR_SCAN = 1 << 16
_LEAST_WIDTH = 16
_LONG_RUN = 1 << 9  # of adjacent elements; NumPy pays for each run


def as_floats(array: Array) -> Array:
    return array if array.itemsize > 2 and is_floating(array.dtype) else array.astype(np.float64)


def figures_of(xp: ArrayModule, array: Array, extremes: tuple[Array, Array] | None = None) -> Array:
    """`extremes` are the lowest and highest elements of blocks that cover it, if they are known."""
    if isinstance(array, np.ndarray) and array.size < _LEAST_FOR_BLAS:
        return _few_figures(as_floats(array.ravel()))
    if not isinstance(array, np.ndarray):
        flat, step, measure = array.ravel(), _DEVICE_PIECE, functools.partial(figures_by_row, xp)
    else:
        low, high = extremes or (array, array)
        flat, step = array.ravel(order="K"), _HOST_PIECE
        measure = functools.partial(_piece_figures, float(low.min()), float(high.max()))
    pieces = [measure(as_floats(flat[at : at + step])) for at in range(0, flat.size, step)]
    if len(pieces) == 1:
        return pieces[0]
    sizes = xp.minimum(flat.size - xp.arange(len(pieces)) * step, step)
    return combine(xp, xp.stack(pieces), sizes)


def suits_scan(matrix: Array) -> bool:
    """Whether it is on the host, and large and wide enough for `scan` to pay."""
    if not isinstance(matrix, np.ndarray) or not matrix.flags.forc:
        return False
    width = matrix.shape[int(matrix.flags.c_contiguous)]
    return bool(_LEAST_WIDTH <= width <= _HOST_PIECE and matrix.size >= _LEAST_FOR_SCAN)


def scan(matrix: HostArray, block: Shape) -> tuple[HostArray, tuple[HostArray, HostArray]]:
    """The figures, and each block's lowest and highest element. Memory is read only once.

    In a block whose elements have one sign, the one furthest from 0 may stand for both.
    """
    if not matrix.flags.c_contiguous:
        figures, (low, high) = scan(matrix.T, block[::-1])
        return figures, (low.T, high.T)
    lefts = np.arange(0, matrix.shape[1], block[1])
    lows = np.full((-(-len(matrix) // block[0]), len(lefts)), math.inf)
    highs, table, sizes = -lows, [], []
    for band, piece in _cut(matrix, block[0]):
        figures, low, high = scan_piece(piece, lefts)
        bands = slice(band, band + len(piece))
        np.minimum(lows[bands], low, out=lows[bands])
        np.maximum(highs[bands], high, out=highs[bands])
        table.append(figures)
        sizes.append(piece.size)
    whole = table[0] if len(table) == 1 else combine(np, np.array(table), np.array(sizes))
    return whole, (lows, highs)


def scan_piece(bands: HostArray, lefts: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """Of a stack of bands of rows: the figures, and the extremes of each block, as for `scan`."""
    bands = as_floats(bands) if bands.flags.aligned else as_floats(bands.copy())  # as in a file
    flat = bands.ravel()
    # Most of an embedding's gradient is 0, and that is quicker to see than to count.
    if flat[0] == flat[-1] == 0 and not flat.view(f"u{flat.itemsize}").max():
        return np.array([0.0, 0, 0, 0, 0, flat.size, 0, 0]), np.zeros(1), np.zeros(1)
    moments = _moments(flat)  # first, since BLAS fetches from memory the quickest
    # NumPy compares integers faster. The greatest bits, read as signed, are the highest element,
    # and as unsigned the lowest. Where all have one sign, both are the one furthest from 0.
    ends = [
        _by_block(bands.view(f"{kind}{flat.itemsize}"), lefts).view(flat.dtype) for kind in "iu"
    ]
    lows, highs = np.minimum(*ends), np.maximum(*ends)
    low, high = float(lows.min()), float(highs.max())
    span = float(flat.min()) if low >= 0 else low, float(flat.max()) if high <= 0 else high
    return _quick_figures(*span, flat, moments), lows, highs


def _cut(matrix: HostArray, height: int) -> Iterator[tuple[int, HostArray]]:
    """Pieces, each with the number of its first band: some bands of rows, or a part of one."""
    rows, width = matrix.shape
    most_rows, top = _HOST_PIECE // width, 0
    while top < rows:
        band, below = divmod(top, height)
        count = min(most_rows, rows - top) // height
        step = count * height or min(most_rows, height - below, rows - top)
        yield band, matrix[top : top + step].reshape(count or 1, -1, width)
        top += step


def _by_block(bands: HostArray, lefts: HostArray) -> HostArray:
    """The greatest in each block of some bands, in the order that gives NumPy the longest runs."""
    (count, height, width), how = bands.shape, np.maximum
    if width >= _LONG_RUN * len(lefts):
        return np.asarray(how.reduce(how.reduceat(bands, lefts, axis=2), axis=1))
    side_by_side = math.gcd(height, 1 << (4 * _LONG_RUN // width).bit_length())
    if height >= 4 * side_by_side > 4:
        bands = how.reduce(bands.reshape(count, -1, side_by_side * width), axis=1)
    return how.reduceat(how.reduce(bands.reshape(count, -1, width), axis=1), lefts, axis=1)


def figures_by_row(xp: ArrayModule, rows: Array) -> Array:
    """Of a vector, or of each row. It never branches on the values, so a GPU is not waited for."""
    finite = xp.isfinite(rows)
    count = finite.sum(axis=-1)
    low = xp.where(finite, rows, math.inf).min(axis=-1)
    high = xp.where(finite, rows, -math.inf).max(axis=-1)
    unit = _unit(xp, low, high)
    scaled = xp.where(finite, rows / unit[..., None], 0)
    mean = scaled.sum(axis=-1, dtype=np.float64) / xp.maximum(count, 1)
    centred = xp.where(finite, scaled - mean.astype(scaled.dtype)[..., None], 0)
    variance = (centred * centred).sum(axis=-1, dtype=np.float64) / xp.maximum(count, 1)
    norm = xp.sqrt((variance + mean * mean) * count)
    nans = xp.isnan(rows).sum(axis=-1)
    moments = [mean * unit, xp.sqrt(variance) * unit, norm * unit, low, high]
    counts = [(rows == 0).sum(axis=-1), rows.shape[-1] - count - nans, nans]
    return xp.stack([figure.astype(np.float64) for figure in moments + counts], axis=-1)


def _few_figures(flat: HostArray) -> HostArray:
    """`figures_by_row` of a vector on the host, where it can branch and takes a third as long."""
    low, high = flat.min(), flat.max()
    unit = max(high, -low) or 1
    if not math.isfinite(unit):
        return np.asarray(figures_by_row(np, flat))
    scaled = flat / unit
    mean = scaled.sum(dtype=np.float64) / flat.size
    centred = scaled - mean.astype(scaled.dtype)
    variance = (centred * centred).sum(dtype=np.float64) / flat.size
    norm = math.sqrt((variance + mean * mean) * flat.size) * float(unit)
    moments = mean * unit, np.sqrt(variance) * unit, norm
    return np.array([*moments, low, high, flat.size - np.count_nonzero(flat), 0, 0], np.float64)


def _unit(xp: ArrayModule, low: Array, high: Array) -> Array:
    """In units of the largest element, squares neither overflow nor vanish."""
    peak = xp.maximum(high, -low)
    return xp.where(peak > 0, peak, 1)


def combine(xp: ArrayModule, pieces: Array, sizes: Array) -> Array:
    """The figures of a whole, from a row for each piece."""
    means, spreads, _, lows, highs, zeros, infs, nans = (pieces[:, at] for at in range(8))
    counts = sizes - infs - nans
    count, low, high = counts.sum(), lows.min(), highs.max()
    unit = _unit(xp, low, high)
    means, spreads = means / unit, spreads / unit
    mean = (counts * means).sum() / xp.maximum(count, 1)
    apart = means - mean
    variance = (counts * (spreads * spreads + apart * apart)).sum() / xp.maximum(count, 1)
    norm = xp.sqrt((variance + mean * mean) * count)
    moments = [mean * unit, xp.sqrt(variance) * unit, norm * unit, low, high]
    return xp.stack([*moments, zeros.sum(), infs.sum(), nans.sum()])


def _piece_figures(low: float, high: float, piece: HostArray) -> HostArray:
    return _quick_figures(low, high, piece, _moments(piece))


def _quick_figures(low: float, high: float, piece: HostArray, moments: Moments) -> HostArray:
    """Of a piece on the host, given its range or that of the whole array."""
    zeros = 0 if low > 0 or high < 0 else np.count_nonzero(piece == 0)
    infs, nans, finite = 0, 0, piece
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = piece[np.isfinite(piece)]
        nans = int(np.count_nonzero(np.isnan(piece))) if math.isnan(low) else 0
        infs = piece.size - finite.size - nans
        low, high = finite.min(initial=math.inf), finite.max(initial=-math.inf)
        moments = moments or (_moments(finite) if finite.size else None)
    moments = (0.0, 0.0) if zeros == finite.size else moments
    if moments is None:
        return np.asarray(figures_by_row(np, piece))
    norm = math.hypot(*moments) * math.sqrt(finite.size)
    return np.array([*moments, norm, low, high, zeros, infs, nans], np.float64)


def _moments(piece: HostArray) -> Moments:
    """Mean and spread by BLAS, or None if squares overflow or vanish in the piece's own dtype."""
    (ones, least), origin = _constants(piece.dtype), 0.0
    rest = piece.size % ones.size
    for _ in range(2):
        offsets = piece - origin if origin else piece
        total = sum(np.dot(offsets[rest:].reshape(-1, ones.size), ones).tolist())
        total += float(np.dot(offsets[:rest], ones[:rest])) if rest else 0
        mean, square = total / piece.size, float(np.dot(offsets, offsets)) / piece.size
        if not least < square < math.inf:
            break
        if mean * mean < 0.75 * square:  # so enough digits are left of their difference
            return origin + mean, math.sqrt(square - mean * mean)
        origin = float(piece.dtype.type(mean))  # counting from there, the spread does not cancel
    return None


@functools.cache
def _constants(dtype: np.dtype[Any]) -> tuple[HostArray, float]:
    """A row of ones to sum by, and the least mean square that can be trusted."""
    return np.ones(_LEAST_FOR_BLAS, dtype), math.sqrt(np.finfo(dtype).tiny) / 1e8
