"""What is remembered of a run: its curves, and the one iteration that is worth opening."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from adept.backend.base import Array
from adept.diagnosis.loops.examiner import Examiner
from adept.records import vitals
from adept.records.iterations import Iteration
from adept.records.measure import Placed, norms
from adept.records.runs import LeafInfo
from adept.viz.live.layers import Layer, Layers
from adept.viz.live.series import MOST_POINTS, Series

BATCH = 32  # iterations whose numbers come from a GPU together
_DENSE = 8  # the first iterations, which are all measured
_MOST_OWED = 8  # iterations for which a framework copies weights, in wait for an update
_MOST_OVERFLOWS = 25  # in a row, after which a GradScaler has halved its scale to nothing


class Fault(NamedTuple):
    """The first iteration whose loss or gradients held an inf or NaN."""

    iteration: int
    loss: float | None
    layers: Sequence[Layer]  # those whose gradients did


class History:
    """Checks every iteration, and measures the layers at some.

    An iteration on a GPU waits for a batch. It keeps its recording until then, as it may turn out
    to be the fault.
    """

    def __init__(self, examiner: Examiner, max_bytes: int) -> None:
        self.layers = Layers(examiner.run)
        self.count = 0  # of the iterations that have been checked
        self.loss = Series()
        self.logged: dict[str, Series] = {}
        self.fault: Fault | None = None
        self.jump: int | None = None  # the first iteration at which the loss left its course
        self.kept: Iteration | None = None  # at the fault, else at the jump, or else the latest
        self._examiner, self._max_bytes = examiner, max_bytes
        self._waiting: list[Iteration] = []
        self._latest: Iteration | None = None  # checked; measured once its update is known
        self._kept_from: int | None = None  # the first one from here on with a recording stays
        self._last_sample = self._next_sample = self._overflows = 0
        self._owed: list[Layer] = []  # those whose update the last sample missed

    def wants_weights(self, number: int) -> bool:
        """Whether that iteration may be measured."""
        is_owed = bool(self._owed) and number <= self._last_sample + _MOST_OWED
        # Whether the one before is a sample is settled only when this one has come.
        is_next = number == self._next_sample or number > self._next_sample + 1
        return is_next or is_owed or number <= _DENSE

    def until_sample(self) -> int:
        """Of so many more iterations only the last is measured, if all is well with them."""
        is_kept = self._kept_from is None or (self.kept and self.kept.number >= self._kept_from)
        is_busy = self._owed or self._waiting or self.fault or not is_kept
        return 0 if is_busy else self._next_sample + 1 - self.count

    def add(self, iteration: Iteration) -> None:
        waiting = self._waiting
        if iteration.on_host and not waiting:
            if sample := self._admit(iteration, *(iteration.vitals or vitals.on_host(iteration))):
                self._measure([sample])
            return
        waiting.append(iteration)
        held = sum(each.recording.nbytes for each in waiting if each.recording)
        if len(waiting) >= BATCH or held > self._max_bytes:
            self.catch_up()

    def add_unfinished(self, iteration: Iteration, has_raised: bool) -> None:
        """One that had no backward pass. It matters only if it shows why the loop stopped."""
        self.catch_up()
        if has_raised:
            self._examiner.take_failure(iteration)
        if not self.count or has_raised:
            self._examiner.recorded = self._examiner.recorded or iteration
            self._keep(iteration)
        if iteration.losses and not has_raised:
            ((loss, _),) = vitals.together([iteration])
            known = self.fault, self.jump
            if iteration.objective is not None or not math.isfinite(loss or 0):
                self._check(iteration, loss, 0, is_last=True)
            if loss is not None and known != (self.fault, self.jump):
                self.loss.add(iteration.number, loss)

    def catch_up(self) -> None:
        """Take in the iterations that are waiting."""
        # An interrupt may have stopped this half-way.
        fresh = [each for each in self._waiting if each.number >= self.count]
        numbers = vitals.together(fresh)
        samples = [self._admit(x, *(x.vitals or own)) for x, own in zip(fresh, numbers)]
        self._waiting = []
        self._measure([each for each in samples if each])

    def finish(self) -> None:
        """The last iteration is always measured, against the weights as they were left."""
        self.catch_up()
        last, self._latest = self._latest, None
        if last is not None:
            self._measure([last])
            self._examiner.take_last_update(last)

    def _admit(self, iteration: Iteration, loss: float | None, squares: float) -> Iteration | None:
        """Returns the iteration before this one, if that is to be measured."""
        self._keep(iteration)
        self._check(iteration, loss, squares)
        if loss is not None:
            self.loss.add(iteration.number, loss)
        previous, self._latest, self.count = self._latest, iteration, iteration.number + 1
        return previous if previous is not None and self._is_sample(previous) else None

    def _keep(self, iteration: Iteration) -> None:
        if iteration.recording is not None:
            kept, start = self.kept, self._kept_from
            if kept is None or start is None or kept.number < start:
                self.kept = iteration

    def _check(
        self, iteration: Iteration, loss: float | None, squares: float, is_last: bool = False
    ) -> None:
        examiner, is_finite = self._examiner, math.isfinite(loss or 0)
        bad: list[LeafInfo] = []
        if not (is_finite and math.isfinite(squares)):
            # One that never got to backward may be of no known objective.
            if self.fault and (iteration.objective is None or examiner.is_broken(iteration)):
                return
            # Perhaps only the squares overflowed.
            found = norms(list(iteration.gradients.values()))
            bad = [x for x, norm in zip(iteration.gradients, found) if not math.isfinite(norm)]
        if bad and is_finite and iteration.is_scaled and self._overflows < _MOST_OVERFLOWS:
            self._overflows, examiner.run.has_overflowed = self._overflows + 1, True
        elif bad or not is_finite:
            if self.fault is None:
                self.layers.discover(iteration.gradients)
                layers = [x for x in self.layers.all if not set(bad).isdisjoint(x.parameters)]
                self.fault = Fault(iteration.number, loss, layers)
                iteration.insist()
                self._keep_from(iteration)
            examiner.take_fault(iteration, loss, bad, self._latest)
        elif loss is not None:
            self._overflows = 0
            start = examiner.take_loss(iteration, loss, self._latest, is_last)
            if start is not None and self.jump is None and self.fault is None:
                self.jump = start.number
                self._keep_from(start)

    def _keep_from(self, iteration: Iteration) -> None:
        self._kept_from = iteration.number
        self.kept = iteration if iteration.recording else self.kept

    def _is_sample(self, iteration: Iteration) -> bool:
        number, wanted = iteration.number, False
        if not iteration.gradients:
            return False
        if number >= self._next_sample:
            # Dense at first, so that a short run has a curve; never finer than a series keeps.
            gap = 1 + number // _DENSE if number < 160 else 20 if number < 400 else 64
            self._last_sample, self._next_sample = number, number + max(gap, number // MOST_POINTS)
            self.layers.discover(iteration.gradients)
            self._owed, wanted = list(self.layers.all), True
        # Where gradients accumulate, or two models take turns, not every iteration updates.
        if self._owed:
            owed = [x for x in self._owed if not iteration.has_moved(_reached(iteration, x))]
            self._owed, wanted = owed, wanted or len(owed) < len(self._owed)
        return wanted or (self.fault is not None and self.fault.iteration - number in (0, 1))

    def _measure(self, iterations: Sequence[Iteration]) -> None:
        if not iterations:
            return
        wanted: list[Placed] = []
        minus: dict[int, Array] = {}
        plan = []
        for each in iterations:
            self.layers.discover(each.gradients)
        for each, layer in itertools.product(iterations, self.layers.all):
            if reached := _reached(each, layer):
                moved = reached if each.has_moved(reached) else []
                weights = [each.weights[leaf] for leaf in moved]
                wanted += [each.gradients[leaf] for leaf in reached] + weights
                minus.update(enumerate((before for before, _ in weights), len(wanted)))
                wanted += [each.updated[leaf] for leaf in moved]
                plan.append((each, layer, reached, len(moved)))
        numbers = iter(norms(wanted, minus).tolist())
        for each, layer, reached, count in plan:
            gradients, sizes, steps = (
                list(itertools.islice(numbers, n)) for n in (len(reached), count, count)
            )
            has_stepped = each.update is not None and each.update.rate != 0
            layer.gradient_norm.add(each.number, math.hypot(*gradients))
            if weight := math.hypot(*sizes):  # none if it did not move, or starts from zeros
                layer.update_ratio.add(each.number, math.hypot(*steps) / weight)
            for leaf, gradient, step in itertools.zip_longest(reached, gradients, steps):
                leaf.has_had_gradient |= gradient != 0
                leaf.has_changed |= bool(step)
                leaf.measured_steps += has_stepped and leaf in each.updated


def _reached(iteration: Iteration, layer: Layer) -> list[LeafInfo]:
    return [leaf for leaf in layer.parameters if leaf in iteration.gradients]
