"""The runs of records that a bounded log counts, and lets go of, as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from adept.capturing.logs.entries import LoggedOp, LoggedPass, LoggedStep, Replace
from adept.capturing.logs.latest import Orders
from adept.capturing.logs.ledger import Charge
from adept.graph.values import Held


class Batch:
    """Ops, steps and ends of passes that came in a row."""

    def __init__(self, room: int, places: int) -> None:
        self.room, self.places = room, places  # how many more bytes and records may join
        self.ops: list[LoggedOp] = []
        self.steps: defaultdict[LoggedPass, list[int]] = defaultdict(list)  # their positions
        self.passes: list[LoggedPass] = []
        self.charge = Charge()
        self.is_stripped = False
        self.wanted_for: object = None  # the spans for which nothing up to here is left to strip
        self._ends: tuple[int, int] | None = None  # the orders of its records lie between these

    def step_records(self) -> Iterator[LoggedStep]:
        return (backward.steps[at] for backward, mine in self.steps.items() for at in mine)

    def backward_records(self) -> int:
        return len(self.passes) + sum(map(len, self.steps.values()))

    def holdings(self) -> tuple[list[Held], list[Any]]:
        """What the records hold, and beside it the Value that each belongs to."""
        arrays: list[Held] = []
        owners: list[Any] = []
        for call, held in self.ops:
            arrays += held
            owners += call.inputs
            owners += call.outputs
        for call, upstream, sent, saved, _ in self.step_records():
            values = (*call.inputs, *call.outputs)
            arrays += upstream
            owners += call.outputs
            for position, gradient, _ in sent:
                arrays.append(gradient)
                owners.append(values[position])
            arrays += saved.values()
            owners += map(values.__getitem__, saved)
        for backward in self.passes:
            own, their_values = backward.holdings()
            arrays += own
            owners += their_values
        return arrays, owners

    def replace_arrays(self, replace: Replace) -> None:
        for record in self.ops:
            record.replace_arrays(replace)
        for backward, positions in self.steps.items():
            for at in positions:
                backward.steps[at] = backward.steps[at].with_arrays(replace)
        for backward in self.passes:
            backward.replace_arrays(replace)

    def is_within(self, spans: Orders) -> bool:
        """Whether any of its records may be. Ask only once it is closed."""
        if self._ends is None:
            calls = (record.call for record in (*self.ops[:1], *self.ops[-1:]))
            orders = [each.order for each in calls]
            orders += [each.order for each in (*self.steps, *self.passes)]
            self._ends = min(orders, default=-1), max(orders, default=-1)
        first, last = self._ends
        return any(span and first < span.stop and span.start <= last for span in spans)


class Spared:
    """The oldest batches, as far as they belong to earlier passes that are still wanted."""

    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.batches = self.ops = self.passes = 0
        self.is_small = False  # whether they have all been summarised

    def add(self, batch: Batch, sign: int = 1) -> None:
        self.is_small = False
        self.batches += sign
        self.ops += sign * len(batch.ops)
        self.passes += sign * len(batch.passes)
