"""Schedules that follow a cosine."""

from __future__ import annotations

import math

from adept.optim.lr_scheduler.base import LRScheduler, along_cosine, check_positive
from adept.optim.optimizer import Optimizer


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` epochs, then raises it again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        check_positive("T_max", T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _height(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def get_lr(self) -> list[float]:
        epoch, floor = self.last_epoch, self.eta_min
        if self._starting:
            return self._rates()
        if (epoch - 1) % (2 * self.T_max) == self.T_max:  # at the bottom there is nothing to scale
            pairs = zip(self._rates(), self.base_lrs)
            return [rate + (base - floor) * self._height(epoch) for rate, base in pairs]
        ratio = self._height(epoch) / self._height(epoch - 1)
        return [floor + (rate - floor) * ratio for rate in self._rates()]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_0` epochs, then starts over.

    Each round is `T_mult` times as long as the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        if not all(isinstance(count, int) and count >= 1 for count in (T_0, T_mult)):
            raise ValueError(f"T_0 and T_mult must be ints from 1 up, not {T_0} and {T_mult}.")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.T_i, self.T_cur = T_0, 0.0  # this round's length, and how much of it has passed
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [along_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Move on by one epoch, or go to `epoch`, which may be a fraction such as 2.25."""
        if epoch is None:
            epoch = self.last_epoch + 1 + self.T_cur % 1
        if epoch < 0:
            raise ValueError(f"epoch must be 0 or more, not {epoch}.")
        self.last_epoch, self.T_i = math.floor(epoch), self.T_0
        while self.T_mult > 1 and epoch >= self.T_i:
            epoch, self.T_i = epoch - self.T_i, self.T_i * self.T_mult
        self.T_cur = float(epoch % self.T_i)
        self._set(self.get_lr())
