"""Every array that the viewer can show, by reference, with its summary cached."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from adept.backend.base import Array, HostArray
from adept.backend.devices import CPU
from adept.records.data import Data
from adept.records.measure import Placed
from adept.records.passes import Pass
from adept.records.summary import Batch, Summary, read
from adept.records.tables import Call, Value
from adept.records.tangents import Tangents

Kind = Literal[
    "value", "gradient", "sent", "local", "product", "before", "after", "tangent", "part"
]


class Ref(NamedTuple):
    """An array that has to do with `value`.

    "gradient" is the sum at a stage; "sent" is what arrived at that stage; "local" and "product"
    are the slope behind that arrival, and upstream times slope before any sum over axes.
    "before" and "after" are what `.grad` held, for a value with a prior. In forward mode,
    a value has a "tangent", and a "part" of it comes from its maker's input at position `stage`.
    """

    kind: Kind
    value: Value
    stage: int = 0


class StepSizes(NamedTuple):
    norm: HostArray  # of each step's upstream gradient; 0 unless `known`
    known: HostArray
    bad: HostArray  # whether the step received or sent an inf or NaN


class Numbers:
    def __init__(self, record: Pass, tangents: Tangents | None = None) -> None:
        self.record, self.flow, self._tangents = record, record.flow, tangents
        self._summaries: dict[Ref, Summary | None] = {}

    def upstream(self, value: Value) -> Ref | None:
        stage = self.flow.final_stage(value)
        return Ref("gradient", value, stage) if stage else None

    def data(self, ref: Ref) -> Data | None:
        """None for a slope, a product or a tangent, which are worked out."""
        if ref.kind == "value":
            return ref.value.data
        if ref.kind in ("before", "after") and (prior := ref.value.prior):
            return prior.before if ref.kind == "before" else prior.after
        if ref.kind == "gradient":
            return self.flow.gradient_data(ref.value, ref.stage)
        return self.flow.arrivals[ref.value][ref.stage - 1].gradient if ref.kind == "sent" else None

    def is_summary(self, ref: Ref | None) -> bool:
        """Whether its summary is all that was kept."""
        data = None if ref is None else self.data(ref)
        return data is not None and data.summary is not None and not data.is_whole

    def has_summarised_operand(self, call: Call) -> bool:
        return any(self.is_summary(Ref("value", v)) for v in (*call.tensors(), *call.outputs))

    def array(self, ref: Ref) -> Placed | None:
        """None unless it was kept whole."""
        if data := self.data(ref):
            return data.placed()
        if self._tangents and ref.kind == "tangent":
            return self._tangents.of(ref.value)
        if self._tangents and ref.kind == "part":
            return self._tangents.part(self.record.makers[ref.value], ref.stage, ref.value)
        flow = self.flow
        _, _, call, position, _ = flow.arrivals[ref.value][ref.stage - 1]
        assert call is not None
        evaluator, output = self.record.evaluator, call.outputs[0]
        slope = None if evaluator is None else evaluator.vjp(call, position, None)
        if ref.kind == "local" or slope is None:
            return slope
        came = self.upstream(output)
        upstream = came and self.array(came)
        return upstream and (slope[1]._backend.run(_times, upstream[0], slope[0]), slope[1])

    def prefetch(self, refs: Iterable[Ref | None]) -> None:
        """Summarise many arrays with one copy from each device."""
        batch, waiting = Batch(), []
        for ref in dict.fromkeys(_canonical(ref) for ref in refs if ref is not None):
            if ref not in self._summaries:
                data = self.data(ref)
                known = None if data is None else data.summary
                placed = None if known else self.array(ref)
                if placed is None:
                    self._summaries[ref] = known
                elif placed[1] is CPU and not (array := placed[0]).ndim:  # no batch is quicker
                    self._summaries[ref] = read((), array.dtype, np.array([float(array)]))
                else:
                    batch.add(*placed)
                    waiting.append(ref)
        if waiting:
            self._summaries.update(zip(waiting, batch.summaries()))

    def summary(self, ref: Ref | None) -> Summary | None:
        """None if nothing of the array was kept."""
        if ref is None:
            return None
        if ref not in self._summaries:
            ref = _canonical(ref)
            if ref not in self._summaries:
                self.prefetch([ref])
        return self._summaries[ref]

    @functools.cached_property
    def step_sizes(self) -> StepSizes:
        self.record.measure_gradients()
        steps = self.flow.steps
        firsts = [step.upstream[0] if len(step.upstream) == 1 else None for step in steps]
        sizes = np.array([first and first.norm for first in firsts], dtype=float)
        known = np.ones(len(steps), dtype=bool)
        for at in np.flatnonzero(np.isnan(sizes)):  # also where there are several, or None
            norms = [each.norm for each in steps[at].upstream if each is not None]
            sizes[at], known[at] = math.hypot(*filter(None, norms)), None not in norms
        bad = ~np.isfinite(sizes)
        if spoilt := {each for each in self.record.gradients if not math.isfinite(each.norm or 0)}:
            bad |= np.array([any(x.gradient in spoilt for x in step.sent) for step in steps], bool)
        return StepSizes(sizes, known, bad)


def _canonical(ref: Ref) -> Ref:
    return Ref("gradient", ref.value, 1) if ref.kind == "sent" and ref.stage == 1 else ref


def _times(xp: object, upstream: Array, slope: Array) -> Array:
    return upstream * slope
