"""An array's statistics, a piece at a time, so that no large temporary is needed.

The figures are a float64 vector: the mean, spread, norm, lowest and highest of the finite
elements, then the counts of zeros, infs and NaNs. With no finite element, lowest > highest.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape

_HOST_PIECE = 1 << 17  # it stays in the cache from one pass to the next
_DEVICE_PIECE = 1 << 22
_LEAST_FOR_BLAS = 1 << 12
_LEAST_WIDTH = 128
_LEAST_PIECES = 16  # a smaller array is still in some cache at the next pass


def as_floats(array: Array) -> Array:
    return array if array.dtype.kind == "f" and array.itemsize > 2 else array.astype(np.float64)


def figures_of(xp: ArrayModule, array: Array, extremes: tuple[Array, Array] | None = None) -> Array:
    """`extremes` are the lowest and highest elements of blocks that cover it, if they are known."""
    if not isinstance(array, np.ndarray) or array.size < _LEAST_FOR_BLAS:
        flat, step, measure = array.ravel(), _DEVICE_PIECE, functools.partial(_figures, xp)
    else:
        low, high = extremes or (array, array)
        flat, step = array.ravel(order="K"), _HOST_PIECE
        measure = functools.partial(_quick_figures, float(low.min()), float(high.max()))
    pieces = [measure(as_floats(flat[at : at + step])) for at in range(0, flat.size, step)]
    if len(pieces) == 1:
        return pieces[0]
    sizes = xp.minimum(flat.size - xp.arange(len(pieces)) * step, step)
    return _combine(xp, xp.stack(pieces), sizes)


def suits_scan(matrix: Array) -> bool:
    """Whether it is on the host, and large and wide enough for `scan` to pay."""
    if not isinstance(matrix, np.ndarray) or not matrix.flags.forc:
        return False
    width = matrix.shape[int(matrix.flags.c_contiguous)]
    return bool(_LEAST_WIDTH <= width <= _HOST_PIECE and matrix.size >= _LEAST_PIECES * _HOST_PIECE)


def scan(matrix: HostArray, block: Shape) -> tuple[HostArray, tuple[HostArray, HostArray]]:
    """The figures, and each block's lowest and highest element. Memory is read only once."""
    if not matrix.flags.c_contiguous:
        figures, (low, high) = scan(matrix.T, block[::-1])
        return figures, (low.T, high.T)
    pieces, firsts = _cut(matrix, block[0])
    lefts, sizes = np.arange(0, matrix.shape[1], block[1]), np.array([each.size for each in pieces])
    lows, highs = np.zeros((2, len(pieces), len(lefts)))
    zeros, totals, squares = np.zeros((3, len(pieces)))
    ones = _ones(as_floats(matrix[:0]).dtype)
    for at, piece in enumerate(map(as_floats, pieces)):
        zeros[at] = np.count_nonzero(piece == 0)
        if zeros[at] < piece.size:  # most of an embedding's gradient is not
            lows[at] = np.minimum.reduceat(np.minimum.reduce(piece), lefts)
            highs[at] = np.maximum.reduceat(np.maximum.reduce(piece), lefts)
            totals[at] = np.dot(np.dot(piece, ones[: piece.shape[1]]), ones[: len(piece)])
            squares[at] = np.vdot(piece, piece)
    means, squares, none = totals / sizes, squares / sizes, np.zeros(len(pieces))
    low, high, spreads = lows.min(axis=1), highs.max(axis=1), np.sqrt(squares - means * means)
    table = np.stack([means, spreads, none, low, high, zeros, none, none], axis=1)
    is_sound = _is_in_range(squares, ones.dtype) & _is_centred(means, squares)
    for at in np.flatnonzero(~is_sound & (zeros < sizes)).tolist():
        table[at] = _quick_figures(low[at], high[at], as_floats(pieces[at].ravel()))
    extremes = np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)
    return _combine(np, table, sizes), extremes


def _cut(matrix: HostArray, band_height: int) -> tuple[list[HostArray], list[int]]:
    """Pieces of whole rows, none across two bands; and which is the first of each band."""
    pieces: list[HostArray] = []
    firsts, most_rows = [], _HOST_PIECE // matrix.shape[1]
    for top in range(0, len(matrix), band_height):
        band = matrix[top : top + band_height]
        step = math.ceil(len(band) / math.ceil(len(band) / most_rows))
        firsts.append(len(pieces))
        pieces += [band[at : at + step] for at in range(0, len(band), step)]
    return pieces, firsts


def _figures(xp: ArrayModule, flat: Array) -> Array:
    """With no branch on the values, so that a GPU is not waited for."""
    finite = xp.isfinite(flat)
    count = finite.sum()
    low, high = xp.where(finite, flat, math.inf).min(), xp.where(finite, flat, -math.inf).max()
    unit = _unit(xp, low, high)
    scaled = xp.where(finite, flat / unit, 0)
    mean = scaled.sum(dtype=np.float64) / xp.maximum(count, 1)
    centred = xp.where(finite, scaled - mean.astype(scaled.dtype), 0)
    variance = (centred * centred).sum(dtype=np.float64) / xp.maximum(count, 1)
    norm = xp.sqrt((variance + mean * mean) * count)
    nans = xp.isnan(flat).sum()
    moments = [mean * unit, xp.sqrt(variance) * unit, norm * unit, low, high]
    counts = [(flat == 0).sum(), flat.size - count - nans, nans]
    return xp.stack([figure.astype(np.float64) for figure in moments + counts])


def _unit(xp: ArrayModule, low: Array, high: Array) -> Array:
    """In units of the largest element, squares neither overflow nor vanish."""
    peak = xp.maximum(high, -low)
    return xp.where(peak > 0, peak, 1)


def _combine(xp: ArrayModule, pieces: Array, sizes: Array) -> Array:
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


def _quick_figures(low: float, high: float, piece: HostArray) -> HostArray:
    """Of a piece on the host, given its range or that of the whole array."""
    zeros, infs, nans, finite = np.count_nonzero(piece == 0), 0, 0, piece
    if not (math.isfinite(low) and math.isfinite(high)):
        finite = piece[np.isfinite(piece)]
        nans = int(np.count_nonzero(np.isnan(piece)))
        infs = piece.size - finite.size - nans
        low, high = finite.min(initial=math.inf), finite.max(initial=-math.inf)
    moments = (0.0, 0.0) if zeros == finite.size else _moments(finite)
    if moments is None:
        return np.asarray(_figures(np, piece))
    norm = math.hypot(*moments) * math.sqrt(finite.size)
    return np.array([*moments, norm, low, high, zeros, infs, nans], dtype=np.float64)


def _moments(piece: HostArray) -> tuple[float, float] | None:
    """Mean and spread by BLAS, or None if squares overflow or vanish in the piece's own dtype."""
    ones, origin = _ones(piece.dtype)[: piece.size], 0.0
    for _ in range(2):
        offsets = piece - origin if origin else piece
        square = float(np.dot(offsets, offsets)) / piece.size
        mean = float(np.dot(offsets, ones)) / piece.size
        if not _is_in_range(square, piece.dtype):
            break
        if _is_centred(mean, square):
            return origin + mean, math.sqrt(square - mean * mean)
        origin = float(piece.dtype.type(mean))  # counting from there, the spread does not cancel
    return None


def _is_in_range(mean_square: Any, dtype: np.dtype[Any]) -> Any:
    return (math.sqrt(np.finfo(dtype).tiny) / 1e8 < mean_square) & (mean_square < math.inf)


def _is_centred(mean: Any, mean_square: Any) -> Any:
    """Whether enough digits are left when the one's square is taken from the other."""
    return mean * mean < 0.75 * mean_square


@functools.cache
def _ones(dtype: np.dtype[Any]) -> HostArray:
    return np.ones(_HOST_PIECE, dtype)
