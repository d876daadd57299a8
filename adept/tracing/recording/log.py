"""The store behind a trace."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import cast

from adept.graph.values import NOT_KEPT, Deferred, Held, Value
from adept.tracing.recording.records import (
    Escape,
    Failure,
    OpRecord,
    PassRecord,
    StepRecord,
)


class Log:
    """Every op that ran, with or without a gradient, and every backward pass."""

    def __init__(self) -> None:
        self.ops: deque[OpRecord] = deque()
        self.producers: dict[Value, OpRecord] = {}
        self.passes: deque[PassRecord] = deque()  # in the order in which they ended
        self.escapes: deque[Escape] = deque()
        self.failure: Failure | None = None  # of the latest forward op that raised
        self.closed = False
        self.overflow_advice: str | None = None  # set once something has fallen out

    def add_op(self, record: OpRecord) -> None:
        self.ops.append(record)
        for value in record.call.outputs:
            self.producers[value] = record

    def add_step(self, backward: PassRecord, step: StepRecord) -> None:
        backward.steps.append(step)

    def add_pass(self, backward: PassRecord) -> None:
        self.passes.append(backward)

    def forget(self, value: Value) -> None:
        """Stop holding a value's array, other than through what backward steps saved."""
        self._drop_array(value)

    def _drop_array(self, value: Value) -> list[OpRecord]:
        """The records that held it."""
        changed = []
        for record in reversed(self.ops):
            call = record.call
            for at, item in enumerate((*call.inputs, *call.outputs)):
                if item is value and not isinstance(record.held[at], Deferred):
                    cast("list[Held]", record.held)[at] = NOT_KEPT
                    changed.append(record)
            if value in call.outputs:
                break
        return changed

    def close(self) -> None:
        """Let go of everything, although tensors may still point here."""
        for store in (self.ops, self.producers, self.passes, self.escapes):
            store.clear()
        self.failure, self.closed = None, True


def previous_backward(logs: Iterable[Log], order: int) -> int:
    """When the last pass before `order` ran, or -1. What is older is an earlier iteration's."""
    latest = (next((p.order for p in reversed(log.passes) if p.order < order), -1) for log in logs)
    return max(latest, default=-1)
