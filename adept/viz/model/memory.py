"""The bytes that a pass holds on each device, step by step."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.records.data import Data, DeviceName
from adept.records.passes import Pass
from adept.records.tables import Value


class Usage(NamedTuple):
    values: int  # of all the tensors in the graph
    saved: int  # held for the steps still to come
    gradients: int  # arrived, and not yet passed on
    spared: int  # saved, but packed, offloaded or left to be recomputed


class Save(NamedTuple):
    step: int  # the step that reads it
    how: str  # "packed", "offloaded" or "recomputed"


def nbytes(value: Value) -> int:
    return math.prod(value.shape) * value.dtype.itemsize


class Memory:
    def __init__(self, record: Pass, shown: Sequence[int]) -> None:
        """For each step of `record`, from 0, `shown` has the step on show that it is a part of."""
        self._record, self._steps, self._shown = record, record.flow.steps, shown

    @functools.cached_property
    def saves(self) -> dict[Value, list[Save]]:
        """The values that were saved in some other way than by keeping them."""
        saves: dict[Value, list[Save]] = {}
        are_kept = all(data.how == "kept" for step in self._steps for data in step.saved.values())
        for number, value, data in () if are_kept else self._saved_latest_first():
            if data.how != "kept":
                saves.setdefault(value, []).append(Save(self._shown[number], data.how))
        return {value: own[::-1] for value, own in saves.items()}

    def at(self, step: int) -> dict[DeviceName, Usage]:
        done = step if isinstance(self._shown, range) else self._last_parts[step]
        return {device: Usage(*table[:, done].tolist()) for device, table in self._totals.items()}

    @functools.cached_property
    def _last_parts(self) -> dict[int, int]:
        return dict(zip(self._shown, itertools.count()))

    def _saved_latest_first(self) -> Iterator[tuple[int, Value, Data]]:
        for number, step in zip(range(len(self._steps), 0, -1), reversed(self._steps)):
            for at, data in step.saved.items() if step.saved else ():
                inputs = step.call.inputs
                value = inputs[at] if at < len(inputs) else step.call.outputs[at - len(inputs)]
                yield number, value, data

    @functools.cached_property
    def _totals(self) -> dict[DeviceName, HostArray]:
        record, flow, end = self._record, self._record.flow, len(self._steps) + 1
        # Per device and kind, how the total changes at each step.
        changes: dict[DeviceName, list[list[int]]] = defaultdict(
            lambda: [[0] * (end + 1) for _ in Usage._fields]
        )
        makers, step_of, device, shape, dtype = record.makers, flow.step_of, None, None, None
        for value in record.values:
            if value.shape != shape or value.dtype is not dtype or value.device is not device:
                device, shape, dtype, size = value.device, value.shape, value.dtype, nbytes(value)
                values, _, gradients, _ = changes[device]
            values[0] += size
            if arrivals := flow.arrivals.get(value):
                gradients[arrivals[0].step] += size
                maker = makers.get(value)
                gradients[step_of.get(maker, end) if maker else end] -= size

        # An allocation is held until the last step that reads it, so the latest are seen first.
        held: set[tuple[DeviceName, int, int]] = set()
        spared: set[Value] = set()
        for number, value, data in self._saved_latest_first():
            parts = data.allocations(value.device)
            for on, identity, size, _ in parts:
                if (key := (on, identity, size)) not in held:
                    held.add(key)
                    row = changes[on][1]
                    row[0] += size
                    row[number] -= size
            if data.how != "kept" and value not in spared:
                spared.add(value)
                # What a recomputation starts from is shared by all that it recomputes.
                own = parts if data.how != "recomputed" else []
                left = sum(each.used for each in own if each.device == value.device)
                row, size = changes[value.device][3], max(nbytes(value) - left, 0)
                row[0] += size
                row[number] -= size
        return {on: np.array(changes[on], np.int64).cumsum(1) for on in sorted(changes, key=str)}
