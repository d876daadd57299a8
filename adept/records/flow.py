"""Which gradient reached which value at which step."""

from __future__ import annotations

import bisect
import operator
from collections.abc import Iterable, Sequence

import numpy as np

from adept.backend.base import Array, HostArray
from adept.backend.devices import CPU
from adept.records.data import NOT_KEPT, Data
from adept.records.measure import Placed
from adept.records.tables import Arrival, Call, Change, Failure, Key, StepRecord, Value

_STEP = operator.itemgetter(0)
# A gradient of so few elements in so many parts has all its sums worked out at once.
_FEW_ELEMENTS, _MANY_PARTS = 64, 64


class Flow:
    """A value's gradient goes through stages: one per arrival, and one more if hooks changed it."""

    def __init__(self, roots: Sequence[Value], seeds: Sequence[Data]) -> None:
        self.steps: list[StepRecord] = []
        self.step_of: dict[Call, int] = {}  # counted from 1
        self.arrivals: dict[Value, list[Arrival]] = {}
        self.changes: dict[Value, list[Change]] = {}
        self._sums: dict[Value, tuple[int, Placed]] = {}
        self._all_sums: dict[Value, HostArray | None] = {}
        self._whole_stages: dict[Value, int] = {}
        for root, seed in zip(roots, seeds):
            self.arrivals.setdefault(root, []).append(Arrival(0, seed, None, 0, root.shape))

    def add_steps(self, steps: Iterable[StepRecord]) -> None:
        arrivals, step_of = self.arrivals, self.step_of
        self._whole_stages.clear()
        self._all_sums.clear()
        done = len(self.steps)
        self.steps += steps
        for number, step in enumerate(self.steps[done:], done + 1):
            step_of[step.call], inputs = number, step.call.inputs
            for sent in step.sent:
                value = inputs[sent.position]
                if value in arrivals:
                    arrivals[value].append(sent)
                else:
                    arrivals[value] = [sent]

    def add_failure(self, failure: Failure | None) -> None:
        """The step that raised counts, although it sent nothing."""
        if self.arrivals and failure is not None and failure.call is not None:
            nothing = [NOT_KEPT] * len(failure.call.outputs)
            self.add_steps([StepRecord(failure.call, nothing, (), {})])

    def add_changes(self, changes: Sequence[Change]) -> None:
        by_key: dict[Key, list[Change]] = {}
        for change in changes:
            by_key.setdefault(change.key, []).append(change)
        for value in self.arrivals if by_key else ():
            if found := by_key.get(value) or by_key.get(value.key):
                self.changes[value] = found

    def expected(self, value: Value) -> int:
        return len(self.arrivals.get(value, ()))

    def final_stage(self, value: Value) -> int:
        return self.expected(value) + (value in self.changes)

    def step_of_stage(self, value: Value, stage: int) -> int:
        if stage > self.expected(value):
            return min(self.changes[value][-1].steps_done + 1, len(self.steps))
        return self.arrivals[value][stage - 1].step

    def stage_at(self, value: Value, step: int) -> int:
        if value in self.changes and step >= self.step_of_stage(value, self.final_stage(value)):
            return self.final_stage(value)
        return bisect.bisect(self.arrivals.get(value, ()), step, key=_STEP)

    def stage_of(self, call: Call, position: int) -> int | None:
        """The stage to which a call's gradient for one input brought that input, if it sent one."""
        step, arrivals = self.step_of.get(call, -1), self.arrivals.get(call.inputs[position], ())
        at = bisect.bisect_left(arrivals, step, key=_STEP)
        while at < len(arrivals) and arrivals[at].step == step:
            if arrivals[at].position == position:
                return at + 1
            at += 1
        return None

    def parts(self, value: Value, stage: int) -> list[Data]:
        """What adds up to the gradient at a stage from 1 up."""
        arrivals = self.arrivals[value]
        if stage > len(arrivals):
            return [self.changes[value][-1].after]
        return [arrival.gradient for arrival in arrivals[:stage]]

    def gradient_data(self, value: Value, stage: int) -> Data:
        """The gradient at a stage from 1 up. Summaries do not add up, so a sum may be NOT_KEPT."""
        arrivals = self.arrivals[value]
        if stage == 1 or stage > len(arrivals):
            return self.parts(value, stage)[0]
        if value not in self._whole_stages:
            gaps = (at for at, each in enumerate(arrivals) if not each.gradient.is_whole)
            self._whole_stages[value] = next(gaps, len(arrivals))
        if stage <= self._whole_stages[value]:
            device = arrivals[0].gradient.device
            return Data(None, device, rebuild=lambda: _array(self._sum(value, stage)))
        return (value.gradient_sums or {}).get(stage, NOT_KEPT)

    def has_numbers(self, value: Value) -> bool:
        """Whether every stage of its gradient is known, if only as a summary."""
        are_whole, sums = True, value.gradient_sums or {}
        for stage, arrival in enumerate(self.arrivals.get(value, ()), 1):
            are_whole = are_whole and arrival.gradient.is_whole
            has_sum = are_whole or stage == 1 or sums.get(stage, NOT_KEPT).has_numbers
            if not (has_sum and arrival.gradient.has_numbers):
                return False
        return all(change.after.has_numbers for change in self.changes.get(value, ()))

    def gradient(self, value: Value, stage: int) -> Placed | None:
        """The gradient at a stage from 1 up, or None if it was not kept whole."""
        return self.gradient_data(value, stage).placed()

    def _sum(self, value: Value, stage: int) -> Placed | None:
        arrivals = self.arrivals[value]
        if value not in self._all_sums:
            self._all_sums[value] = _all_sums(arrivals)
        if (sums := self._all_sums[value]) is not None:
            return sums[stage - 1, ...], CPU
        done, total = self._sums.get(value, (0, None))
        if done > stage:
            done, total = 0, None
        if done < stage:
            parts = (arrival.gradient.placed() for arrival in arrivals[done:stage])
            total = arrivals[0].gradient.device._backend.run(_add_up, total, parts)
        if total is not None:
            self._sums[value] = stage, total
        return total

    def shown_output(self, call: Call) -> Value:
        """The result that stands for a call: its first that got a gradient."""
        return next((value for value in call.results if value in self.arrivals), call.outputs[0])


def _array(placed: Placed | None) -> Array | None:
    return None if placed is None else placed[0]


def _all_sums(arrivals: Sequence[Arrival]) -> HostArray | None:
    """The sum at each stage, if the parts are many, small, alike and on the host."""
    first = arrivals[0].gradient.array
    if len(arrivals) < _MANY_PARTS or first is None or first.size > _FEW_ELEMENTS:
        return None
    parts = [each.gradient.array for each in arrivals if each.gradient.device is CPU]
    parts = [part for part in parts if part is not None and part.dtype is first.dtype]
    if len(parts) < len(arrivals):
        return None
    with np.errstate(all="ignore"):
        return np.cumsum(np.array(parts), axis=0)


def _add_up(xp: object, total: Placed | None, parts: Iterable[Placed | None]) -> Placed | None:
    for part in parts:
        if part is None:
            return None
        total = part if total is None else (total[0] + part[0], total[1])
    return total
