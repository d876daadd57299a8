"""Which gradient reached which value at which step."""

from __future__ import annotations

import bisect
import operator
from typing import NamedTuple

from adept.backend.base import Array, Shape
from adept.graph.node import Call
from adept.graph.values import NOT_KEPT, GradientKey, Held, Value, fetch
from adept.tracing.looking.snapshot import Snapshot
from adept.tracing.naming.folders import without_folders
from adept.tracing.recording.records import Change, StepRecord


class Arrival(NamedTuple):
    step: int  # counted from 1; the seed arrives at 0
    gradient: Held
    call: Call | None
    position: int
    shape: Shape  # before the sum over broadcast axes


class Flow:
    """A value's gradient goes through stages: one per arrival, and one more if hooks changed it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        backward = snapshot.backward
        failure = backward.failure
        self.failure = failure and failure._replace(message=without_folders(failure.message))
        self.steps: list[StepRecord] = list(backward.steps)
        if backward.seeds and self.failure and self.failure.call:
            failed = self.failure.call
            self.steps.append(StepRecord(failed, [NOT_KEPT] * len(failed.outputs), (), {}))
        self.step_of = {step.call: number for number, step in enumerate(self.steps, 1)}

        self.arrivals: dict[Value, list[Arrival]] = {}
        for root, seed in zip(backward.roots, backward.seeds):
            self.arrivals.setdefault(root, []).append(Arrival(0, seed, None, 0, root.shape))
        for number, step in enumerate(self.steps, 1):
            for position, gradient, shape in step.sent:
                arrival = Arrival(number, gradient, step.call, position, shape)
                self.arrivals.setdefault(step.call.inputs[position], []).append(arrival)

        by_key: dict[GradientKey | None, list[Change]] = {}
        for change in backward.changes:
            by_key.setdefault(change.key, []).append(change)
        self.changes: dict[Value, list[Change]] = {}
        for value in self.arrivals if by_key else ():
            if found := by_key.get(value) or by_key.get(value.identity):
                self.changes[value] = found
        self._sums: dict[Value, tuple[int, Array]] = {}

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
        return bisect.bisect(self.arrivals.get(value, ()), step, key=operator.itemgetter(0))

    def stage_of(self, call: Call, position: int) -> int | None:
        """The stage to which a call's gradient for one input brought that input, if it sent one."""
        step, arrivals = self.step_of.get(call, -1), self.arrivals.get(call.inputs[position], ())
        at = bisect.bisect_left(arrivals, step, key=operator.itemgetter(0))
        while at < len(arrivals) and arrivals[at].step == step:
            if arrivals[at].position == position:
                return at + 1
            at += 1
        return None

    def gradient(self, value: Value, stage: int) -> Array | None:
        """The gradient at a stage from 1 up, or None if it was not kept."""
        arrivals = self.arrivals[value]
        if stage > len(arrivals):
            return fetch(self.changes[value][-1].after)
        done, total = self._sums.get(value, (0, None))
        if done > stage:
            done, total = 0, None
        for arrival in arrivals[done:stage]:
            part = fetch(arrival.gradient)
            if part is None:
                return None
            total = part if total is None else value.device._backend.run(_add, total, part)
        if stage > 1:
            self._sums[value] = stage, total
        return total

    def shown_output(self, call: Call) -> Value:
        """The result that stands for a call: its first that got a gradient."""
        return next((value for value in call.results if value in self.arrivals), call.outputs[0])


def _add(xp: object, total: Array, part: Array) -> Array:
    return total + part
