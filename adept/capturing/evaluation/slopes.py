"""What finite differences at several step sizes say about a slope, and how surely."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# Of a step. No two are in a simple ratio, so rounding does not err in the same way for them.
FRACTIONS = (1.0, 0.4371, 0.1713)

_SETTLED = 0.1  # how far slopes may differ between steps, relative to their size
_MARGIN = 4  # times the differences seen, for those not seen


class Bounds(NamedTuple):
    """The slope lies from `low` to `high`, which differ at a kink, give or take `error`."""

    low: float
    high: float
    error: float

    def hold(self, slope: float) -> bool:
        return self.low - self.error <= slope <= self.high + self.error

    def overlap(self, other: Bounds) -> bool:
        return max(self.low - other.high, other.low - self.high) <= self.error + other.error


def bounds(
    right: Sequence[float], left: Sequence[float], least_noise: float, most_noise: float
) -> Bounds | None:
    """From the slopes on each side at `FRACTIONS` of a step; None if they do not settle.

    Rounding the outputs changes a slope by up to `least_noise`. Rounding inside the op may change
    it by up to `most_noise`, but slopes that match each other show that it did not.
    """
    slopes = [*right, *left]
    size = max(map(abs, slopes))
    spread = max(max(side) - min(side) for side in (right, left))
    if spread < _SETTLED * size:
        return Bounds(min(slopes), max(slopes), _MARGIN * spread + least_noise)
    tends_to_zero = all(abs(side[-1]) <= abs(side[0]) / 2 for side in (right, left))
    if size <= most_noise or tends_to_zero:
        return Bounds(min(slopes), max(slopes), _MARGIN * spread + most_noise)
    return None
