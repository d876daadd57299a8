"""The bytes that a pass holds on each device, step by step."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from adept.backend.devices import Device
from adept.graph.values import NOT_KEPT, Deferred, Held, Value
from adept.viz.model.flow import Flow


class Usage(NamedTuple):
    values: int  # of all the tensors in the graph
    saved: int  # held for the steps still to come
    gradients: int  # arrived, and not yet passed on
    spared: int  # saved, but packed, offloaded or left to be recomputed


class Save(NamedTuple):
    step: int  # the step that reads it
    how: str  # "kept", "packed", "offloaded" or "recomputed"


def nbytes(value: Value) -> int:
    return math.prod(value.shape) * value.array_dtype.itemsize


def how_saved(held: Held) -> str:
    return held.how if isinstance(held, Deferred) and held is not NOT_KEPT else "kept"


class Memory:
    def __init__(self, flow: Flow) -> None:
        count = len(flow.steps)
        self.saves: dict[Value, list[Save]] = {}
        # Per device and kind, how the total changes at each step.
        changes: dict[Device, list[list[int]]] = defaultdict(
            lambda: [[0] * (count + 2) for _ in Usage._fields]
        )
        values: dict[Device, int] = defaultdict(int)
        for value in flow.snapshot.values:
            values[value.device] += nbytes(value)
        for device, total in values.items():
            changes[device][0][0] = total

        def hold(device: Device, kind: int, size: int, start: int, stop: int) -> None:
            changes[device][kind][start] += size
            changes[device][kind][stop] -= size

        last_read: dict[tuple[Device, int, int], int] = {}
        spared: dict[Value, tuple[int, int]] = {}
        for number, step in enumerate(flow.steps, 1):
            operands = (*step.call.inputs, *step.call.outputs)
            for at, held in step.saved.items():
                value = operands[at]
                if not isinstance(value, Value):
                    continue
                self.saves.setdefault(value, []).append(Save(number, how_saved(held)))
                parts = held.resident() if isinstance(held, Deferred) else [(held, value.device)]
                for array, device in parts:
                    last_read[device, *device._backend.allocation(array)] = number
                if how_saved(held) != "kept":
                    # What a recomputation starts from is shared by all that it recomputes.
                    own = parts if how_saved(held) != "recomputed" else []
                    left = sum(array.nbytes for array, device in own if device is value.device)
                    spared[value] = max(nbytes(value) - left, 0), number
        for (device, _, size), number in last_read.items():
            hold(device, 1, size, 0, number)
        for value, (size, number) in spared.items():
            hold(value.device, 3, size, 0, number)
        for value, arrivals in flow.arrivals.items():
            maker = flow.snapshot.makers.get(value)
            passed_on = count + 1 if maker is None else flow.step_of.get(maker, count + 1)
            hold(value.device, 2, nbytes(value), arrivals[0].step, passed_on)
        self._totals = {
            device: np.cumsum(changes[device], axis=1) for device in sorted(changes, key=str)
        }

    def at(self, step: int) -> dict[Device, Usage]:
        return {device: Usage(*table[:, step].tolist()) for device, table in self._totals.items()}
