"""A quiz's timeline. Half a step before each step, it is marked but has sent nothing yet."""

from __future__ import annotations

import itertools
import math

import numpy as np

from adept.diagnosis.by_hand.shares import on_host
from adept.records.flow import Flow
from adept.records.tables import Arrival, StepRecord, Value
from adept.viz.scene.scene import Card, Edge
from adept.viz.scene.timeline import BackwardTimeline, CardPhase, EdgePhase


def asked_share(flow: Flow, step: int) -> tuple[Arrival, int] | None:
    """The share that a step's question is about, and the stage that it brings its input to.

    It is for the input that has the most to add up; of equals, for the last, as for b in a - b.
    An input that gets just the upstream gradient, as a bias may, is the last resort.
    """
    record = flow.steps[step - 1]
    staged = [(each, flow.stage_of(record.call, each.position) or 0) for each in record.sent]
    staged.sort(key=lambda pair: (pair[1], pair[0].position), reverse=True)
    telling = (pair for pair in staged if pair[1] > 1 or not _is_upstream(record, pair[0]))
    return next(telling, staged[0]) if staged else None


def _is_upstream(step: StepRecord, arrival: Arrival) -> bool:
    shapes = step.call.inputs[arrival.position].shape, step.call.outputs[0].shape
    if step.upstream[0] is None or math.prod(shapes[0]) != math.prod(shapes[1]):
        return False
    sent, came = on_host(arrival.gradient.placed()), on_host(step.upstream[0].placed())
    return sent is not None and came is not None and np.array_equal(sent.ravel(), came.ravel())


def shown_from(flow: Flow, value: Value, stage: int) -> float:
    """When a stage comes into sight. A question needs what hooks made of its upstream gradient."""
    step = flow.step_of_stage(value, stage)
    is_upstream = stage > flow.expected(value) and step > 0
    return step - 0.5 if is_upstream and value in flow.steps[step - 1].call.results else step


class QuizTimeline(BackwardTimeline):
    def card_phases(self, card: Card) -> list[CardPhase]:
        phases = super().card_phases(card)
        found = phases[:1]
        for before, phase in itertools.pairwise(phases):
            state = "active" if phase.state == "failed" else phase.state
            is_asked = state in ("active", "receiving") and self._asks_for(card, int(phase.step))
            half = before._replace(step=phase.step - 0.5, state=state, is_asked=is_asked)
            is_new = phase.stage > before.stage
            if is_new and shown_from(self.flow, card.value, phase.stage) == half.step:
                half = half._replace(stage=phase.stage)
            found += [half, phase]
        return found

    def _asks_for(self, card: Card, step: int) -> bool:
        call = self.calls[step - 1]
        if not any(value is card.value for value in call.inputs):
            return False
        asked = asked_share(self.flow, step)
        return asked is not None and call.inputs[asked[0].position] is card.value

    def edge_phases(self, edge: Edge) -> list[EdgePhase]:
        first, *others = super().edge_phases(edge)
        # Of two phases at one step, the later counts.
        latest = {phase.step: phase for phase in others}.values()
        halves = [EdgePhase(p.step - 0.5, p.state, is_asked=bool(p.carried)) for p in latest]
        return [first, *(phase for pair in zip(halves, latest) for phase in pair)]
