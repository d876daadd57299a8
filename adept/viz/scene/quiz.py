"""A quiz's timeline. Half a step before each step, it is marked but has sent nothing yet."""

from __future__ import annotations

import itertools

from adept.records.flow import Flow
from adept.records.tables import Arrival
from adept.viz.scene.scene import Card, Edge
from adept.viz.scene.timeline import BackwardTimeline, CardPhase, EdgePhase


def asked_share(flow: Flow, step: int) -> tuple[Arrival, int] | None:
    """The share that a step's question is about, and the stage that it brings its input to.

    It is for the input that has the most to add up; of equals, for the last, as for b in a - b.
    """
    record = flow.steps[step - 1]
    staged = [(each, flow.stage_of(record.call, each.position) or 0) for each in record.sent]
    return max(staged, key=lambda pair: (pair[1], pair[0].position), default=None)


class QuizTimeline(BackwardTimeline):
    def card_phases(self, card: Card) -> list[CardPhase]:
        phases = super().card_phases(card)
        found = phases[:1]
        for before, phase in itertools.pairwise(phases):
            state = "active" if phase.state == "failed" else phase.state
            is_asked = state in ("active", "receiving") and self._asks_for(card, int(phase.step))
            found += [before._replace(step=phase.step - 0.5, state=state, is_asked=is_asked), phase]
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
