"""The bytes that a pass holds on each device, step by step."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from adept.records.data import DeviceName
from adept.records.passes import Pass
from adept.records.tables import Value


class Usage(NamedTuple):
    values: int  # of all the tensors in the graph
    saved: int  # held for the steps still to come
    gradients: int  # arrived, and not yet passed on
    spared: int  # saved, but packed, offloaded or left to be recomputed


class Save(NamedTuple):
    step: int  # the step that reads it
    how: str  # "kept", "packed", "offloaded" or "recomputed"


def nbytes(value: Value) -> int:
    return math.prod(value.shape) * value.dtype.itemsize


class Memory:
    def __init__(self, record: Pass) -> None:
        flow = record.flow
        count = len(flow.steps)
        self.saves: dict[Value, list[Save]] = {}
        # Per device and kind, how the total changes at each step.
        changes: dict[DeviceName, list[list[int]]] = defaultdict(
            lambda: [[0] * (count + 2) for _ in Usage._fields]
        )
        values: dict[DeviceName, int] = defaultdict(int)
        for value in record.values:
            values[value.device] += nbytes(value)
        for device, total in values.items():
            changes[device][0][0] = total

        def hold(device: DeviceName, kind: int, size: int, start: int, stop: int) -> None:
            changes[device][kind][start] += size
            changes[device][kind][stop] -= size

        last_read: dict[tuple[DeviceName, int, int], int] = {}
        spared: dict[Value, tuple[int, int]] = {}
        for number, step in enumerate(flow.steps, 1):
            operands = (*step.call.inputs, *step.call.outputs)
            for at, data in step.saved.items():
                value = operands[at]
                self.saves.setdefault(value, []).append(Save(number, data.how))
                parts = data.allocations(value.device)
                for device, identity, size, _ in parts:
                    last_read[device, identity, size] = number
                if data.how != "kept":
                    # What a recomputation starts from is shared by all that it recomputes.
                    own = parts if data.how != "recomputed" else []
                    left = sum(each.used for each in own if each.device == value.device)
                    spared[value] = max(nbytes(value) - left, 0), number
        for (device, _, size), number in last_read.items():
            hold(device, 1, size, 0, number)
        for value, (size, number) in spared.items():
            hold(value.device, 3, size, 0, number)
        for value, arrivals in flow.arrivals.items():
            maker = record.makers.get(value)
            passed_on = count + 1 if maker is None else flow.step_of.get(maker, count + 1)
            hold(value.device, 2, nbytes(value), arrivals[0].step, passed_on)
        self._totals = {
            device: np.cumsum(changes[device], axis=1) for device in sorted(changes, key=str)
        }

    def at(self, step: int) -> dict[DeviceName, Usage]:
        return {device: Usage(*table[:, step].tolist()) for device, table in self._totals.items()}
