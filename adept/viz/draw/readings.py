"""An array in a few characters."""

from __future__ import annotations

import math
from typing import NamedTuple

from adept.records.summary import Summary, matrix_shape
from adept.viz.formatting.wording import number

NOT_KEPT = "not kept"
MOST_ACROSS = 4  # rows, and columns, of a tensor that shows its elements


class Cells(NamedTuple):
    """A small tensor's elements. A vector stands upright, as it does on paper."""

    rows: list[list[str]]
    is_vector: bool


def has_cells(summary: Summary | None) -> bool:
    """Whether it is small, and more than one number."""
    if summary is None or summary.size <= 1:
        return False
    return max(matrix_shape(summary.shape)) <= MOST_ACROSS


def cells_of(summary: Summary | None, digits: int) -> Cells | None:
    if summary is None or not has_cells(summary):
        return None
    is_vector, whole = len(summary.shape) == 1, summary.whole_numbers
    grid = summary.grid.T if is_vector else summary.grid
    return Cells(
        [[number(x, digits, whole=whole) for x in row] for row in grid.tolist()], is_vector
    )


def listed(cells: Cells) -> str:
    rows = (row[0] if cells.is_vector else f"[{', '.join(row)}]" for row in cells.rows)
    return f"[{', '.join(rows)}]"


def _count(count: int) -> str:
    return f"{count:,}" if count < 100_000 else number(count, 2)


def _special(summary: Summary, digits: int) -> str | None:
    if not summary.size:
        return "empty"
    if summary.size == 1:
        return number(summary.item, digits, whole=summary.whole_numbers)
    if summary.nans:
        return f"{_count(summary.nans)} NaN"
    if summary.infs:
        return f"{_count(summary.infs)} inf"
    return "all 0" if summary.zeros == summary.size else None


def value_reading(summary: Summary | None, digits: int = 4, *, is_brief: bool = False) -> str:
    """The number; or mean and spread; or, for integers, the range."""
    if summary is None:
        return NOT_KEPT
    if special := _special(summary, digits):
        return special
    if summary.whole_numbers:
        return f"{number(summary.low, whole=True)}…{number(summary.high, whole=True)}"
    # A mean far below the spread has no digits worth their room.
    mean = 0.0 if abs(summary.mean) < summary.std / 100 else summary.mean
    texts = (f"{number(mean, few)}±{number(summary.std, few)}" for few in (2, 1))
    return next(
        (text for text in texts if len(text) <= (9 if is_brief else 11)), f"≈{number(mean, 2)}"
    )


def gradient_reading(summary: Summary | None, digits: int = 4) -> str:
    """The number, or the norm."""
    if summary is None:
        return NOT_KEPT
    return _special(summary, digits) or f"‖{number(summary.norm, 2)}‖"


def gradient_colour(summary: Summary | None) -> str:
    if summary is None:
        return "muted"
    if not summary.is_finite:
        return "bad"
    return "warn" if summary.zeros == summary.size else "accent"


def norm_reading(norm: float, bars: str = "") -> str:
    """For a gradient of which only the norm is known."""
    if not math.isfinite(norm):
        return number(norm)
    return f"{bars}{number(norm, 2)}{bars}" if norm else "all 0"


def norm_colour(norm: float) -> str:
    return "bad" if not math.isfinite(norm) else "accent" if norm else "warn"
