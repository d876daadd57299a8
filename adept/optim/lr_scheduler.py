"""Changing the learning rate as training goes. Call `scheduler.step()` after `optimizer.step()`.

Most schedules work from the present rate, so that several can act on one optimizer.
"""

from __future__ import annotations

import bisect
import copy
import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsFloat

from adept.optim.optimizer import Optimizer

__all__ = [
    "CosineAnnealingLR", "CosineAnnealingWarmRestarts", "ExponentialLR", "LRScheduler", "LambdaLR",
    "LinearLR", "MultiStepLR", "OneCycleLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip


class LRScheduler:
    """The base class. A subclass defines `get_lr`, from `last_epoch` and `base_lrs`."""

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", group["lr"])
            elif "initial_lr" not in group:
                raise KeyError("To resume from last_epoch, load the optimizer's state dict first.")
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._start()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"A scheduler takes an optimizer, not {type(optimizer).__name__}.")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _start(self) -> None:
        self._starting = True  # a resumed optimizer's rate has already had this epoch's change
        self.step()
        self._starting = False

    def _rates(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates):
            group["lr"] = rate
        self._last_lr = self._rates()

    def _times(self, factor: float) -> list[float]:
        return [rate * factor for rate in self._rates()]

    def get_lr(self) -> list[float]:
        """Compute each group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} needs a get_lr method.")

    def get_last_lr(self) -> list[float]:
        """Each group's rate, as the last `step` left it."""
        return self._last_lr

    def step(self) -> None:
        """Move on by one epoch."""
        self.last_epoch += 1
        self._set(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings and position. The rates are in the optimizer's state dict."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Carry on from where `state_dict` was taken."""
        vars(self).update(copy.deepcopy(state_dict))


_LRScheduler = LRScheduler  # the name that older code subclasses


def _per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} entries for {count} parameter groups.")
    return list(value)


def _check_positive(name: str, value: float) -> None:
    if not value > 0:
        raise ValueError(f"{name} must be more than 0, not {value}.")


class LambdaLR(LRScheduler):
    """The first rate times `lr_lambda(epoch)`. A list gives each group its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = _per_group("lr_lambda", lr_lambda, optimizer)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [base * f(self.last_epoch) for base, f in zip(self.base_lrs, self.lr_lambdas)]

    def state_dict(self) -> dict[str, Any]:
        """Functions are not saved; a callable object's attributes are."""
        kept = [
            None if inspect.isroutine(function) else dict(getattr(function, "__dict__", {}))
            for function in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": kept}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "lr_lambdas"})
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"]):
            if attributes:
                vars(function).update(attributes)


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _check_positive("step_size", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        due = self.last_epoch > 0 and self.last_epoch % self.step_size == 0
        return self._times(self.gamma if due else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each epoch in `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(self.gamma ** self.milestones.get(self.last_epoch, 0))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._times(1 if self._starting else self.gamma)


class LinearLR(LRScheduler):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor`: a warm-up."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError("start_factor must be in (0, 1], and end_factor in [0, 1].")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        if epoch == 0:
            return self._times(self.start_factor)
        if self._starting or epoch > self.total_iters:
            return self._rates()
        return self._times(self._factor(epoch) / self._factor(epoch - 1))


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine of `T_max` epochs, then raises it again."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _check_positive("T_max", T_max)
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


def _along_cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * fraction)) / 2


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
        return [_along_cosine(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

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


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr`, then lowers it to nearly 0. Call `step` after every batch.

    It starts at `max_lr / div_factor`, peaks after the fraction `pct_start` of the steps, and ends
    `final_div_factor` times lower than it started. Momentum, or Adam's first beta, goes the other
    way. With `three_phase`, it first falls back to its start as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError("Give total_steps, or epochs and steps_per_epoch, as ints from 1 up.")
        if not 0 <= pct_start <= 1 or anneal_strategy not in ("cos", "linear"):
            raise ValueError("pct_start is from 0 to 1, and anneal_strategy is 'cos' or 'linear'.")
        if cycle_momentum and not {"momentum", "betas"} & set(optimizer.defaults):
            raise ValueError("This optimizer has no momentum. Pass cycle_momentum=False.")
        self.total_steps, self._anneal_strategy = math.prod(counts), anneal_strategy
        self.cycle_momentum = cycle_momentum
        peak = pct_start * self.total_steps - 1
        # The turning points: a step, and the keys of the group's rate and momentum there.
        self._turns: list[tuple[Any, ...]] = [
            (0, "initial_lr", "max_momentum"),
            (peak, "max_lr", "base_momentum"),
            *[(2 * peak, "initial_lr", "max_momentum")] * three_phase,
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        settings = {"max_lr": max_lr}
        if cycle_momentum:
            settings |= {"max_momentum": max_momentum, "base_momentum": base_momentum}
        spread = {name: _per_group(name, value, optimizer) for name, value in settings.items()}
        spread["initial_lr"] = [rate / div_factor for rate in spread["max_lr"]]
        spread["min_lr"] = [rate / final_div_factor for rate in spread["initial_lr"]]
        if last_epoch == -1:
            for at, group in enumerate(optimizer.param_groups):
                group.update({name: values[at] for name, values in spread.items()})
        super().__init__(optimizer, last_epoch)

    def _now(self, group: dict[str, Any], column: int) -> float:
        phases = list(itertools.pairwise(self._turns))
        left, right = next((pair for pair in phases if self.last_epoch <= pair[1][0]), phases[-1])
        start, end = group[left[column]], group[right[column]]
        length = right[0] - left[0]
        fraction = (self.last_epoch - left[0]) / length if length else 1.0
        if self._anneal_strategy == "cos":
            return _along_cosine(start, end, fraction)
        return float(start + (end - start) * fraction)

    def get_lr(self) -> list[float]:
        return [self._now(group, 1) for group in self.optimizer.param_groups]

    def step(self) -> None:
        """Move on by one batch."""
        if self.last_epoch >= self.total_steps:
            raise ValueError(f"The cycle's {self.total_steps} steps have all been taken.")
        super().step()
        for group in self.optimizer.param_groups if self.cycle_momentum else ():
            if "betas" in group:
                group["betas"] = (self._now(group, 2), *group["betas"][1:])
            else:
                group["momentum"] = self._now(group, 2)


class SequentialLR(LRScheduler):
    """Follows each of `schedulers` in turn, starting the next afresh at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError("There must be one milestone between each two schedulers.")
        for scheduler in schedulers:
            if scheduler.optimizer is not optimizer or isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError("Each scheduler must be on this optimizer, and need no metric.")
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self.last_epoch = last_epoch + 1
        self._restart(schedulers[0])

    def _restart(self, scheduler: LRScheduler) -> None:
        self._set([group["initial_lr"] for group in self.optimizer.param_groups])
        scheduler.last_epoch = -1
        scheduler._start()
        self._last_lr = self._rates()

    def step(self) -> None:
        self.last_epoch += 1
        scheduler = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch == 0 or self.last_epoch in self._milestones:
            self._restart(scheduler)
        else:
            scheduler.step()
            self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict({k: v for k, v in state_dict.items() if k != "_schedulers"})
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"]):
            scheduler.load_state_dict(state)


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
        _per_group("min_lr", min_lr, optimizer)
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
            floors = _per_group("min_lr", self._min_lr, self.optimizer)
            lowered = map(max, self._times(self.factor), floors)
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)
