"""The schedule that watches a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from adept.optim.lr_scheduler.base import LRScheduler, per_group
from adept.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.

    Call `step(metric)`. To improve is to beat the best by `threshold`: a fraction of it, or with
    `threshold_mode="abs"` an amount. After a cut, `cooldown` epochs do not count.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        if factor >= 1:
            raise ValueError(f"factor must be less than 1, not {factor}.")
        if mode not in ("min", "max") or threshold_mode not in ("rel", "abs"):
            raise ValueError("mode is 'min' or 'max', and threshold_mode is 'rel' or 'abs'.")
        per_group("min_lr", min_lr, optimizer)
        self.mode, self.factor, self.patience, self.cooldown = mode, factor, patience, cooldown
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self._min_lr, self.eps = min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def _improves(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < bar if self.mode == "min" else metric > bar

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
        """Move on by one epoch, whose metric, such as the validation loss, was `metrics`."""
        metric, rates = float(metrics), self._rates()
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        if self.num_bad_epochs > self.patience:
            floors = per_group("min_lr", self._min_lr, self.optimizer)
            lowered = map(max, self._times(self.factor), floors)
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)
