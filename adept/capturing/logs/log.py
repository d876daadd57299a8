"""The store behind a trace."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Reversible
from typing import Generic, TypeVar

from adept.capturing.logs.entries import (
    LoggedEscape,
    LoggedFailure,
    LoggedOp,
    LoggedPass,
    LoggedPrior,
    LoggedRenorm,
    LoggedStep,
)
from adept.graph.values import NOT_KEPT, Deferred, Value

Holder = TypeVar("Holder")


class Uses(Generic[Holder]):
    """Which of a log's records, or batches of them, hold each value. It is built when asked."""

    def __init__(self) -> None:
        self._holders: defaultdict[Value, dict[int, Holder]] = defaultdict(dict)
        self._indexed: set[int] = set()

    def take(
        self, value: Value, holders: Reversible[Holder], ops: Callable[[Holder], Iterable[LoggedOp]]
    ) -> list[Holder]:
        """Those of `holders` that have `value`. Only their end may be new since last time."""
        for holder in itertools.takewhile(lambda h: id(h) not in self._indexed, reversed(holders)):
            self._indexed.add(id(holder))
            for each in _values(ops(holder)):
                self._holders[each][id(holder)] = holder
        return list(self._holders.pop(value, {}).values())

    def remove(self, holder: Holder, ops: Iterable[LoggedOp]) -> None:
        if id(holder) in self._indexed:
            self._indexed.remove(id(holder))
            for value in _values(ops):
                self._holders[value].pop(id(holder), None)
                if not self._holders[value]:
                    del self._holders[value]


def _values(ops: Iterable[LoggedOp]) -> list[Value]:
    return [x for call, _ in ops for x in (*call.inputs, *call.outputs) if type(x) is Value]


def drop_array(record: LoggedOp, value: Value) -> None:
    for at, item in enumerate((*record.call.inputs, *record.call.outputs)):
        if item is value and not isinstance(record.held[at], Deferred):
            record.held[at] = NOT_KEPT


class Log:
    """Every op that ran, with or without a gradient, and every backward pass."""

    is_bounded = False

    def __init__(self) -> None:
        self.ops: deque[LoggedOp] = deque()
        self.producers: dict[Value, LoggedOp] = {}
        self.passes: deque[LoggedPass] = deque()  # in the order in which they ended
        self.escapes: deque[LoggedEscape] = deque()
        self.renorms: deque[LoggedRenorm] = deque()
        self.failure: LoggedFailure | None = None  # of the latest forward op that raised
        self.closed = False
        # Adds the records that PyTorch's recording has put off. They come before any others.
        self.catch_up: Callable[[], None] | None = None
        self._uses: Uses[LoggedOp] = Uses()
        self.overflow_advice: str | None = None  # set once something has fallen out
        self.lost_up_to = -1  # the order of the latest op that has
        self.stripped_up_to = -1  # and of the latest that lost its arrays, as inference does

    def add_op(self, record: LoggedOp) -> None:
        self.ops.append(record)
        for value in record.call.outputs:
            self.producers[value] = record

    def add_step(self, backward: LoggedPass, step: LoggedStep) -> None:
        backward.steps.append(step)

    def add_pass(self, backward: LoggedPass) -> None:
        self.passes.append(backward)

    def add_priors(self, backward: LoggedPass, priors: dict[Value, LoggedPrior]) -> None:
        backward.priors = priors

    def forget(self, value: Value) -> None:
        """Stop holding a value's array, other than through what backward steps saved."""
        for record in self._uses.take(value, self.ops, lambda record: [record]):
            drop_array(record, value)

    def close(self) -> None:
        """Let go of everything, although tensors may still point here."""
        for store in (self.ops, self.producers, self.passes, self.escapes, self.renorms):
            store.clear()
        self.failure, self.closed, self._uses = None, True, Uses()


def previous_backward(logs: Iterable[Log], order: int) -> int:
    """When the last pass before `order` ran, or -1. What is older is an earlier iteration's."""
    latest = (next((p.order for p in reversed(log.passes) if p.order < order), -1) for log in logs)
    return max(latest, default=-1)


def was_stripped(logs: Iterable[Log], entry: LoggedOp) -> bool:
    """Whether an op's numbers were dropped because no pass seemed to need them."""
    order = entry.call.order
    return entry.held[-1] is NOT_KEPT and any(order <= log.stripped_up_to for log in logs)


def producer(logs: Iterable[Log], value: Value) -> LoggedOp | None:
    """The op that made a value, if a log still has it."""
    for log in logs:
        if entry := log.producers.get(value):
            return entry
    return None
