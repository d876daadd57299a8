"""Every array that the viewer can show, by reference, with its summary cached."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from adept.backend.base import Array, HostArray
from adept.graph.values import Deferred, Value, fetch
from adept.tracing.looking.measure import Placed, norms
from adept.viz.model.derivatives import local_derivative
from adept.viz.model.flow import Flow
from adept.viz.model.summary import Batch, Summary

Kind = Literal["value", "gradient", "sent", "local", "product"]


class Ref(NamedTuple):
    """An array that has to do with `value`.

    "gradient" is the sum at a stage; "sent" is what arrived at that stage; "local" and "product"
    are the slope behind that arrival, and upstream times slope before any sum over axes.
    """

    kind: Kind
    value: Value
    stage: int = 0


class StepSizes(NamedTuple):
    norm: HostArray  # of each step's upstream gradient; 0 where none was kept
    bad: HostArray  # whether the step received or sent an inf or NaN
    by_array: dict[int, float]  # the norm of every gradient, by the id of its array


class Numbers:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._summaries: dict[Ref, Summary | None] = {}

    def upstream(self, value: Value) -> Ref | None:
        stage = self.flow.final_stage(value)
        return Ref("gradient", value, stage) if stage else None

    def array(self, ref: Ref) -> Placed | None:
        flow, value = self.flow, ref.value
        device = value.device
        if ref.kind == "value":
            array = flow.snapshot.array(value)
        elif ref.kind == "gradient":
            array = flow.gradient(value, ref.stage)
        elif ref.kind == "sent":
            array = fetch(flow.arrivals[value][ref.stage - 1].gradient)
        else:
            _, _, call, position, _ = flow.arrivals[value][ref.stage - 1]
            assert call is not None
            output = call.outputs[0]
            array, device = local_derivative(flow.snapshot, call, position), output.device
            if ref.kind == "product" and array is not None:
                upstream = flow.gradient(output, flow.final_stage(output))
                array = None if upstream is None else device._backend.run(_times, upstream, array)
        return None if array is None else (array, device)

    def prefetch(self, refs: Iterable[Ref | None]) -> None:
        """Summarise many arrays with one copy from each device."""
        batch, waiting = Batch(), []
        for ref in dict.fromkeys(_canonical(ref) for ref in refs if ref is not None):
            if ref not in self._summaries:
                placed = self.array(ref)
                if placed is None:
                    self._summaries[ref] = None
                else:
                    batch.add(*placed)
                    waiting.append(ref)
        self._summaries.update(zip(waiting, batch.summaries()))

    def summary(self, ref: Ref | None) -> Summary | None:
        """None if the array was not kept."""
        if ref is None:
            return None
        if _canonical(ref) not in self._summaries:
            self.prefetch([ref])
        return self._summaries[_canonical(ref)]

    @functools.cached_property
    def step_sizes(self) -> StepSizes:
        arrays: dict[int, tuple[int, Placed]] = {}  # by id: a contribution is often an upstream too
        upstream: list[tuple[int, int]] = []
        sent: list[tuple[int, int]] = []

        def note(into: list[tuple[int, int]], step: int, held: Array, value: Value) -> None:
            if held is not None and not isinstance(held, Deferred):
                entry = arrays.setdefault(id(held), (len(arrays), (held, value.device)))
                into.append((step, entry[0]))

        for at, step in enumerate(self.flow.steps):
            for held, value in zip(step.upstream, step.call.outputs):
                note(upstream, at, held, value)
            for each in step.sent:
                note(sent, at, each.gradient, step.call.inputs[each.position])
        found = norms([placed for _, placed in arrays.values()]).tolist()
        norm, bad = [0.0] * len(self.flow.steps), [False] * len(self.flow.steps)
        for at, array in upstream:
            norm[at] = math.hypot(norm[at], found[array])
        for at, array in upstream + sent:
            bad[at] = bad[at] or not math.isfinite(found[array])
        return StepSizes(np.array(norm), np.array(bad, dtype=bool), dict(zip(arrays, found)))


def _canonical(ref: Ref) -> Ref:
    return Ref("gradient", ref.value, 1) if ref.kind == "sent" and ref.stage == 1 else ref


def _times(xp: object, upstream: Array, slope: Array) -> Array:
    return upstream * slope
