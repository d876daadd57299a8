"""Where a number goes on an axis, and which numbers to mark."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from adept.backend.base import HostArray
from adept.viz.formatting import wording


class Scale:
    """Fits some finite values. A log scale has no place for zero, and gives it 0."""

    def __init__(self, values: Iterable[float], *, log: bool) -> None:
        self.log = log
        usable = [value for value in values if value > 0 or not log]
        low, high = map(self._transform, (min(usable), max(usable))) if usable else (0.0, 0.0)
        flat = high - low <= 1e-4 * (1 if log else abs(high))
        margin = (0.5 if log else abs(high) / 10 or 1) if flat else (high - low) * 0.04
        self._low, self._high = low - margin, high + margin

    def _transform(self, value: float) -> float:
        # The limit leaves room for margins and differences.
        return min(math.log10(value), 280) if self.log else max(min(value, 1e300), -1e300)

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        if self.log and value <= 0:
            return 0.0
        return (self._transform(value) - self._low) / (self._high - self._low)

    def places(self, values: HostArray) -> HostArray:
        """`place`, for many."""
        if self.log:
            transformed = np.minimum(np.log10(np.where(values > 0, values, 1)), 280)
        else:
            transformed = np.clip(values, -1e300, 1e300)
        places = (transformed - self._low) / (self._high - self._low)
        return np.where((values > 0) | (not self.log), places, 0)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """Round numbers, as (place, text)."""
        low, high = max(self._low, -300) if self.log else self._low, self._high
        if not self.log:
            values = round_numbers(low, high, most)
        elif high - low < 1:
            values = round_numbers(10**low, 10**high, most)
        elif high - low < 2.2:
            powers = range(math.floor(low), math.ceil(high))
            values = [m * 10.0**p for p in powers for m in ((1, 2, 5) if most > 4 else (1, 3))]
        else:
            values = [10.0**p for p in round_numbers(low, high, most, least_step=1)]
        values = [value for value in values if 0 <= self.place(value) <= 1]
        digits = 3 if self.log and high - low >= 1 else 6
        return [(self.place(value), wording.number(value, digits)) for value in values]


def round_numbers(low: float, high: float, most: int, least_step: float = 1e-305) -> list[float]:
    """The multiples, from `low` to `high`, of a step that starts with 1, 2 or 5."""
    rough = max((high - low) / most, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
