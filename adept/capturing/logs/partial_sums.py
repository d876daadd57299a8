"""The sums on the way to a gradient that arrives in three or more parts.

Summaries cannot be added up, so these are made just before the first part stops being whole.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from adept.backend.base import Array, Shape
from adept.backend.devices import CPU, Device
from adept.capturing.logs.as_edits import as_edit
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.ledger import LEAST_FOR_FIGURES, LEAST_SUMMARISED
from adept.graph.values import Held, Value, fetch
from adept.ops.structure.indexing import FrozenPatch
from adept.records.running import RunningSummary, plus
from adept.tensors.memory.storage import Past, PastView

_MOST_SLICES = 64  # that are made whole on a GPU; more are added on the host, at their own cost
_MOST_VERSIONS = 64  # of tensors that a loop writes to, as each has to be made whole
_ELEMENTS_PER_SUM = 3072


class PartialSums:
    """Of one pass. Until a gradient's last part has come, it holds the sum so far."""

    def __init__(
        self,
        summarise: Callable[[Array, Device, str], Held],
        summarise_running: Callable[[RunningSummary, Shape], Held],
    ) -> None:
        self._summarise, self._summarise_running = summarise, summarise_running
        self._least = LEAST_SUMMARISED
        self._slices, self._versions = Counter[Value](), 0
        self._places: dict[Value, list[tuple[int, int]]] = {}  # a step, or -1 for the seeds
        self._steps_read = -1
        self._planned: Counter[Value] | None = None
        self._totals: dict[Value, tuple[int, Any]] = {}  # of so many parts
        self._done: set[Value] = set()

    def thin_by(self, summarise: Callable[[Array, Device, str], Held]) -> None:
        """From now on there is room for figures only, which `summarise` gives."""
        self._summarise, self._least = summarise, LEAST_FOR_FIGURES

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
        # The summaries of very many sums would take more room than all the slices.
        most = max(math.prod(value.shape) // _ELEMENTS_PER_SUM, _MOST_SLICES)
        for step, at in self._places[value][count:] if wanted > 1 else ():
            held = backward.seeds[at] if step < 0 else backward.steps[step].sent[at].gradient
            if count >= wanted or self._slices[value] > most:
                break
            if (total := self._plus(total, held, value)) is None:
                break
            count += 1
            if count > 1:
                backward.partial_sums[value, count] = self._smaller(total, value)
        if count == len(self._places[value]) and count < wanted:
            self._totals[value] = count, total
        else:
            self._done.add(value)

    def _plus(self, total: Any, held: Held, value: Value) -> Any:
        """An array, or a RunningSummary once that pays. None if the part is no longer whole."""
        backend = value.device._backend
        edited = as_edit(held, {}) if total is not None and type(held) is FrozenPatch else None
        is_slice = edited is not None
        self._slices[value] += is_slice
        if is_slice and (value.device is CPU or self._slices[value] > _MOST_SLICES):
            if not isinstance(total, RunningSummary):
                total = RunningSummary(backend.download(total).copy())
            return plus(total, edited, lambda: None)
        self._versions += isinstance(held, Past | PastView)
        is_too_costly = isinstance(held, Past | PastView) and self._versions > _MOST_VERSIONS
        part = None if is_too_costly else fetch(held)
        if part is None or total is None:
            return part
        if isinstance(total, RunningSummary):
            return plus(total, None, lambda: (part, value.device))
        return backend.run(lambda xp: total + part)

    def _smaller(self, total: Any, value: Value) -> Held:
        if isinstance(total, RunningSummary):
            return self._summarise_running(total, value.shape)
        return total if total.nbytes < self._least else self._summarise(total, value.device, "")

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
        if self._planned is None:
            planned = backward.planned and backward.planned()
            if planned is None:
                return math.inf
            self._planned = Counter([*backward.roots, *planned])
        return self._planned[value]
