"""Telling a loss that has jumped or run away from one that is only noisy."""

from __future__ import annotations

import itertools
from collections import deque

_RISE = 10  # times the recent losses: from there on it is followed
_RECENT = 32  # losses
_SETTLED = 8  # losses, before a single one can count as a jump
_STUCK, _GIVE_UP = 16, 64  # iterations


class Course:
    """The finite losses of one objective."""

    def __init__(self) -> None:
        self.rise: list[float] = []  # the losses since they left their `level`
        self.level = 0.0  # the largest of the calm ones just before
        self.count = 0  # of the calm ones
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self.start = self._highest = 0.0  # the largest of the first few, and of all

    def add(self, loss: float) -> None:
        if self.rise and (loss <= 3 * self.level or len(self.rise) >= _GIVE_UP):
            self.settle()
        if self.rise:
            self.rise.append(loss)
            return
        if loss >= 1 and self.count and (loss > _RISE * self.start or loss > self._recent[-1]):
            level = max(self._recent)
            is_sudden = loss > _RISE * level
            if level and (is_sudden or loss > _RISE * self.start > 0):
                self.rise, self.level = [loss], level if is_sudden else self.start
                return
        self._note(abs(loss))

    @property
    def ceiling(self) -> float:
        """No rise begins under it, for now."""
        return max(1, _RISE * min(self.start, max(self._recent, default=0)))

    @property
    def lull(self) -> tuple[int, float]:
        """For so many losses no rise begins under this, as the latest will still be recent."""
        if self.rise or self.count < _SETTLED:
            return 0, 0
        return _RECENT, max(1, _RISE * min(self.start, self._recent[-1]))

    def settle(self) -> None:
        """Take the rise for the new normal."""
        for loss in self.rise:
            self._note(abs(loss))
        self.rise, self.start = [], max(self.start, *self._recent)

    @property
    def is_spike(self) -> bool:
        """Far above all that came before. One hard batch, or a rare reward, gets some leeway."""
        factor = 20 if len(self.rise) < 3 else 3
        is_far = max(self.rise) > max(_RISE * max(self._recent), factor * self._highest)
        return self.count >= _SETTLED and is_far

    @property
    def is_runaway(self) -> bool:
        rise = self.rise
        is_growing = len(rise) >= 3 and all(a < b for a, b in itertools.pairwise(rise[-3:]))
        return is_growing and rise[-1] > max(30 * rise[0], 100 * self._highest, 100)

    @property
    def is_stuck(self) -> bool:
        """Thrown back to worse than it began, and staying there."""
        is_high = len(self.rise) >= _STUCK and min(self.rise) > _RISE * max(self._recent)
        return is_high and min(self.rise) > 2 * self.start

    def _note(self, size: float) -> None:
        self._recent.append(size)
        self.count += 1
        if size > self._highest:
            self._highest = size
            self.start = size if self.count <= 3 else self.start
