"""Forward mode over a pass: how fast each value moves when one tensor does."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray, Shape
from adept.backend.devices import CPU, Device
from adept.records.data import NotKeptError
from adept.records.evaluator import Evaluator
from adept.records.measure import Placed
from adept.records.ops import Role
from adept.records.passes import Pass
from adept.records.tables import Call, StepRecord, Value


class Direction(NamedTuple):
    """What moves: one element of a tensor at a rate of 1, or all of it along a `tangent`."""

    value_id: int
    element: Shape = ()
    tangent: HostArray | None = None

    def value_in(self, record: Pass) -> Value:
        return next(value for value in record.values if value.id == self.value_id)


class Tangents:
    """They go only where gradients came back, so a cut stops them too. Hooks play no part."""

    def __init__(self, record: Pass, direction: Direction) -> None:
        self._flow, self.direction = record.flow, direction
        self.moved = moved = direction.value_in(record)
        if record.evaluator is None:
            raise RuntimeError("Forward mode runs a pass's ops again, and this one's are not here.")
        if not record.is_whole:
            raise NotKeptError(
                f"Too little of this pass was kept for forward mode. {record.advice}"
            )
        self._evaluator = record.evaluator
        device = self.device_of(moved)
        if direction.tangent is None:
            self._known = {moved: one_hot(moved, direction.element, device)}
        else:
            given = direction.tangent.astype(moved.dtype)
            self._known = {moved: (device._backend.upload(given), device)}
        stuck = carry(self._evaluator, reversed(record.steps), self._known)
        if stuck is None:
            return
        name = record.title(self._flow.shown_output(stuck))
        what = f"Forward mode cannot go through {name} ({stuck.op.name})"
        if stuck.op.is_a(Role.CUSTOM):
            raise RuntimeError(f"{what}: the viewer does not run a custom Function again.")
        if not self._evaluator.can_run(stuck):
            raise RuntimeError(f"{what}: its op cannot be run here.")
        raise NotKeptError(f"{what}, as its operands were not kept whole. {record.advice}")

    def has(self, value: Value) -> bool:
        """Whether it has a tangent, if only 0. A constant has none."""
        return value in self._flow.arrivals

    def device_of(self, value: Value) -> Device:
        return self._flow.arrivals[value][0].gradient.device

    def of(self, value: Value) -> Placed:
        return self._known.get(value) or _zeros(value)

    def positions(self, call: Call) -> list[int]:
        """Those of the inputs whose tangents make up that of the call's result."""
        number = self._flow.step_of.get(call)
        if number is None or self.moved in call.outputs:
            return []
        return [sent.position for sent in self._flow.steps[number - 1].sent]

    def part(self, call: Call, position: int, result: Value) -> Placed | None:
        """What one input adds to the tangent of a result."""
        tangent = self._known.get(call.inputs[position])
        if tangent is None:
            return _zeros(result)
        found = self._evaluator.jvp(call, {position: tangent})
        return None if found is None else found[call.outputs.index(result)] or _zeros(result)


def carry(
    evaluator: Evaluator, steps: Iterable[StepRecord], known: dict[Value, Placed]
) -> Call | None:
    """Add the tangents of these steps' results, in forward order. Return a call that has none."""
    for step in steps:
        call = step.call
        inputs = {sent.position: call.inputs[sent.position] for sent in step.sent}
        tangents = {at: known[value] for at, value in inputs.items() if value in known}
        if tangents:
            results = evaluator.jvp(call, tangents)
            if results is None:
                return call
            known.update({value: each for value, each in zip(call.results, results) if each})
    return None


def one_hot(value: Value, element: Shape, device: Device) -> Placed:
    array = np.zeros(value.shape, value.dtype)
    array[element] = 1
    return device._backend.upload(array), device


def _zeros(value: Value) -> Placed:
    return np.broadcast_to(np.zeros((), value.dtype), value.shape), CPU
