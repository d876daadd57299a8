"""The sums on the way to a gradient that arrives in three or more parts.

Summaries cannot be added up, so these are made just before the first part stops being whole.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import Device
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.ledger import LEAST_SUMMARISED, resident
from adept.graph.values import Deferred, Held, Value, fetch

_MOST_SLICES = 64  # of one tensor; with more, a loop over its rows would be quadratic


class PartialSums:
    """Of one pass. Until a gradient's last part has come, it holds the sum so far."""

    def __init__(self, summarise: Callable[[Array, Device, str], Held]) -> None:
        self._summarise = summarise
        self._places: dict[Value, list[tuple[int, int]]] = {}  # a step, or -1 for the seeds
        self._steps_read = -1
        self._planned: Counter[Value] | None = None
        self._totals: dict[Value, tuple[int, Array]] = {}  # of so many parts
        self._done: set[Value] = set()

    def advance(self, backward: LoggedPass, values: Iterable[Value] | None, is_over: bool) -> None:
        """Add the parts that have come, for `values` or else for all that were begun."""
        self._read(backward)
        for value in dict.fromkeys(self._totals if values is None else values):
            if value not in self._done:
                expected = len(self._places[value]) if is_over else self._expected(backward, value)
                try:
                    self._add(backward, value, expected - 1)
                except MemoryError:  # looking on must not be what ends a run
                    self._done.add(value)

    def _add(self, backward: LoggedPass, value: Value, wanted: float) -> None:
        """The sum of all the parts is known anyway."""
        count, total = self._totals.pop(value, (0, None))
        slices = 0
        for step, at in self._places[value][count:]:
            held = backward.seeds[at] if step < 0 else backward.steps[step].sent[at].gradient
            slices += isinstance(held, Deferred) and _is_thin(held, value)
            part = fetch(held) if max(count, 1) < wanted and slices <= _MOST_SLICES else None
            if part is None:
                break
            total = part if total is None else value.device._backend.run(_plus, total, part)
            count += 1
            if count > 1:
                is_small = total.nbytes < LEAST_SUMMARISED
                kept = total if is_small else self._summarise(total, value.device, "")
                backward.partial_sums[value, count] = kept
        if count == len(self._places[value]) and count < wanted:
            self._totals[value] = count, total
        else:
            self._done.add(value)

    def _read(self, backward: LoggedPass) -> None:
        if self._steps_read < 0:
            for at, root in enumerate(backward.roots):
                self._places.setdefault(root, []).append((-1, at))
        for number in range(max(self._steps_read, 0), len(backward.steps)):
            step = backward.steps[number]
            for at, share in enumerate(step.sent):
                self._places.setdefault(step.call.inputs[share.position], []).append((number, at))
        self._steps_read = len(backward.steps)

    def _expected(self, backward: LoggedPass, value: Value) -> float:
        """At most so many parts will have come in the end."""
        running = None if backward.running is None else backward.running()
        if running is None:
            return math.inf
        if self._planned is None:
            self._planned = Counter(backward.roots)
            for node in running.plan:
                self._planned.update(x for x, needed in zip(node.call.inputs, node.needs) if needed)
        return self._planned[value]


def _is_thin(held: Held, value: Value) -> bool:
    return math.prod(value.shape) > _MOST_SLICES * sum(x.size for x, _ in resident(held, value))


def _plus(xp: ArrayModule, total: Array, part: Array) -> Array:
    return total + part
