"""What is remembered of a run: its curves, and the one iteration that is worth opening."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from adept.backend.base import Array
from adept.records.iterations import Iteration
from adept.records.measure import Placed, norms
from adept.viz.live import vitals
from adept.viz.live.layers import Layer
from adept.viz.live.series import MOST_POINTS, Series

BATCH = 32  # iterations whose numbers come from a GPU together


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

    def __init__(self, layers: Sequence[Layer], max_bytes: int) -> None:
        self.layers = layers
        self.count = 0  # of the iterations that have been checked
        self.loss = Series()
        self.fault: Fault | None = None
        self.kept: Iteration | None = None  # the fault, or else the latest
        self._max_bytes = max_bytes
        self._waiting: list[Iteration] = []
        self._latest: Iteration | None = None  # checked; measured once its update is known
        self._next_sample = 0
        self._owed: list[Layer] = []  # those whose update the last sample missed

    def add(self, iteration: Iteration) -> None:
        waiting = self._waiting
        if iteration.on_host and not waiting:
            if sample := self._admit(iteration, *vitals.on_host(iteration)):
                self._measure([sample])
            return
        waiting.append(iteration)
        if len(waiting) >= BATCH or sum(i.recording.nbytes for i in waiting) > self._max_bytes:
            self.catch_up()

    def catch_up(self) -> None:
        """Take in the iterations that are waiting."""
        # An interrupt may have stopped this half-way.
        fresh = [each for each in self._waiting if each.number >= self.count]
        samples = [
            self._admit(each, *numbers) for each, numbers in zip(fresh, vitals.together(fresh))
        ]
        self._waiting = []
        self._measure([each for each in samples if each])

    def finish(self, weights: Sequence[Placed]) -> None:
        """The last iteration is always measured, against the weights as they were left."""
        self.catch_up()
        last, self._latest = self._latest, None
        if last is not None:
            last.updated = weights
            self._measure([last])

    def _admit(self, iteration: Iteration, loss: float | None, squares: float) -> Iteration | None:
        """Returns the iteration before this one, if that is to be measured."""
        if self.fault is None:
            fault = None if math.isfinite(squares + (loss or 0)) else self._fault(iteration, loss)
            self.kept, self.fault = iteration, fault
        if loss is not None:
            self.loss.add(iteration.number, loss)
        previous, self._latest, self.count = self._latest, iteration, iteration.number + 1
        if previous is None:
            return None
        previous.updated = iteration.weights
        return previous if self._is_sample(previous) else None

    def _fault(self, iteration: Iteration, loss: float | None) -> Fault | None:
        """None if all is finite after all, and only the squares overflowed."""
        gradients = iteration.gradients
        found = norms(list(gradients.values()))
        bad = {at for at, norm in zip(gradients, found) if not math.isfinite(norm)}
        if not bad and math.isfinite(loss or 0):
            return None
        layers = [layer for layer in self.layers if not bad.isdisjoint(layer.parameters)]
        return Fault(iteration.number, loss, layers)

    def _is_sample(self, iteration: Iteration) -> bool:
        number, wanted = iteration.number, False
        if number >= self._next_sample:
            # Dense at first, so that a short run has a curve; never finer than a series keeps.
            gap = 1 + number // 8 if number < 160 else 20 if number < 400 else 64
            self._next_sample = number + max(gap, number // MOST_POINTS)
            self._owed, wanted = list(self.layers), True
        # Where gradients accumulate, or two models take turns, not every iteration updates.
        if self._owed:
            owed = [
                layer
                for layer in self._owed
                if not (
                    iteration.gradients_of(layer.parameters)
                    and iteration.has_moved(layer.parameters)
                )
            ]
            self._owed, wanted = owed, wanted or len(owed) < len(self._owed)
        return wanted or (self.fault is not None and self.fault.iteration - number in (0, 1))

    def _measure(self, iterations: Sequence[Iteration]) -> None:
        if not iterations:
            return
        wanted: list[Placed] = []
        minus: dict[int, Array] = {}
        plan = []
        for each, layer in itertools.product(iterations, self.layers):
            gradients = each.gradients_of(layer.parameters)
            if gradients:
                moved = list(layer.parameters) if each.has_moved(layer.parameters) else []
                weights = [each.weights[at] for at in moved]
                wanted += gradients + weights
                minus.update(enumerate((before for before, _ in weights), len(wanted)))
                wanted += [each.updated[at] for at in moved]
                plan.append((each.number, layer, (len(gradients), len(moved), len(moved))))
        numbers = iter(norms(wanted, minus).tolist())
        for number, layer, counts in plan:
            gradient, weight, update = (math.hypot(*itertools.islice(numbers, n)) for n in counts)
            layer.gradient_norm.add(number, gradient)
            if weight != 0:  # a layer that did not move, or starts from zeros, has no ratio
                layer.update_ratio.add(number, update / weight)
