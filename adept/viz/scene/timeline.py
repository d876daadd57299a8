"""What state each card and edge is in at each step, going backward or forward."""

from __future__ import annotations

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from adept.records.tables import Arrival, Call, Value
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.groups import Group
from adept.viz.scene.scene import Card, Edge, Scene

# Of a gradient that arrives in more parts than this, only some of the sums so far are drawn.
_MOST_REDRAWS = 64


class CardPhase(NamedTuple):
    """From `step` on. The states are those of `data-state`; see docs/viewer.md."""

    step: float
    state: str
    stage: int = 0  # of the gradient
    has_value: bool = True
    bad: bool = False  # an inf or NaN gradient has turned up inside it
    is_outdated: bool = False  # more has arrived since `stage`
    is_asked: bool = False  # by a quiz


class EdgePhase(NamedTuple):
    step: float
    state: str  # "idle", "active" or "done"
    carried: Sequence[Ref] = ()  # what travels now
    is_asked: bool = False


class Timeline(ABC):
    """One direction of travel through a scene. Step 0 is before it, `count + 1` after it."""

    is_backward: bool
    derivative = ""  # what the second half of a card is called, if cards have one

    def __init__(self, scene: Scene, calls: Sequence[Call], numbers: dict[Call, int]) -> None:
        self.scene, self.model = scene, scene.model
        self.calls, self.numbers = calls, numbers
        self.count = len(calls)
        self._runs: dict[Card, list[tuple[int, int]]] = {}

    def span(self, calls: Sequence[Call]) -> tuple[int, int] | None:
        """The first and last step that run one of `calls`, which are in forward order."""
        ends = (next(filter(None, map(self.numbers.get, x)), 0) for x in (calls, reversed(calls)))
        steps = list(filter(None, ends))
        return (min(steps), max(steps)) if steps else None

    def runs(self, card: Card) -> list[tuple[int, int]]:
        """The stretches of steps that are a card's. Others may come between those of a pill."""
        if card not in self._runs:
            parts = [[call] for call in card.calls] if card.is_pill else [card.calls]
            self._runs[card] = sorted(filter(None, map(self.span, parts)))
        return self._runs[card]

    def derivative_of(self, value: Value, stage: int) -> Ref:
        return Ref("gradient", value, stage)

    @abstractmethod
    def card_phases(self, card: Card) -> list[CardPhase]: ...

    @abstractmethod
    def edge_phases(self, edge: Edge) -> list[EdgePhase]: ...


class BackwardTimeline(Timeline):
    is_backward, derivative = True, "grad"

    def __init__(self, scene: Scene) -> None:
        self.flow = scene.model.flow
        super().__init__(scene, scene.model.stepped_calls, self.flow.step_of)
        self._bad = self.model.numbers.step_sizes.bad
        self._redraws: dict[Value, tuple[set[int], set[int]]] = {}

    def card_phases(self, card: Card) -> list[CardPhase]:
        flow, value, runs = self.flow, card.value, self.runs(card)
        if value not in self._redraws:
            self._redraws[value] = self._find_redraws(value)
        redraws, outdated = self._redraws[value]
        moments = {0, *redraws, *outdated, *(step + 1 for step in redraws)}
        moments.update(step for first, last in runs for step in (first, last, last + 1))
        first_bad = None
        if runs and card.group:
            inside = self._bad[runs[0][0] - 1 : runs[0][1]]
            first_bad = runs[0][0] + int(inside.argmax()) if inside.any() else None
        elif card.group is not None and card.group.kind == "leaves":
            first_bad = self._first_bad_arrival(card.group)
        moments |= {first_bad or 0}
        phases, stage, is_outdated = [], 0, False
        failed = runs and self.model.error_at(self.calls[runs[-1][1] - 1])
        for step in sorted(moments):
            stage = flow.stage_at(value, step) if step in redraws else stage
            is_outdated = step in outdated or (is_outdated and step not in redraws)
            if failed and step >= runs[-1][1]:
                state = "failed"
            elif any(first <= step <= last for first, last in runs):
                state = "active"
            elif not flow.expected(value):
                wanted = "pending" if self.model.failure else "cut"
                state = wanted if value.requires_grad else "constant"
            elif step in redraws and step > 0:
                state = "receiving"
            elif stage == 0:
                state = "pending"
            else:
                state = "partial" if stage < flow.expected(value) else "done"
            bad = first_bad is not None and step >= first_bad
            phases.append(CardPhase(step, state, stage, True, bad, is_outdated))
        return phases

    def _first_bad_arrival(self, leaves: Group) -> int | None:
        arrivals = (each for leaf in leaves.leaves() for each in self.flow.arrivals.get(leaf, ()))
        bad = (each.step for each in arrivals if not math.isfinite(each.gradient.norm or 0))
        return min(bad, default=None)

    def _find_redraws(self, value: Value) -> tuple[set[int], set[int]]:
        """The steps at which a gradient is drawn anew, and those at which that becomes outdated."""
        flow = self.flow
        arrivals = flow.arrivals.get(value, [])
        drawn: Iterable[int] = range(len(arrivals))
        if len(arrivals) > _MOST_REDRAWS:  # the first, and the last from each card on show
            drawn = {0, len(arrivals) - 1, *self._last_from_each_card(arrivals)}
        steps = {arrivals[at].step for at in drawn}
        following = (flow.stage_at(value, step) for step in steps)
        later = {arrivals[at].step for at in following if at < len(arrivals)} - steps
        if steps:
            steps.add(flow.step_of_stage(value, flow.final_stage(value)))
        return steps, later

    def _last_from_each_card(self, arrivals: Sequence[Arrival]) -> Iterator[int]:
        for card in self.scene.cards:
            for first, last in reversed(self.runs(card)):
                at = bisect.bisect(arrivals, last, key=lambda each: each.step) - 1
                if at >= 0 and arrivals[at].step >= first:
                    yield at
                    break

    def edge_phases(self, edge: Edge) -> list[EdgePhase]:
        crossings: dict[int, list[Ref]] = {}
        for use in edge.uses:
            stage = self.flow.stage_of(use.call, use.position)
            if stage is not None:
                crossings.setdefault(self.numbers[use.call], []).append(
                    Ref("sent", use.value, stage)
                )
        steps = sorted(crossings)
        phases = [EdgePhase(0, "idle")]
        if len(steps) > _MOST_REDRAWS:
            return [*phases, EdgePhase(steps[0], "active"), EdgePhase(steps[-1] + 1, "done")]
        for step in steps:
            carried = () if edge.is_repeat else crossings[step]
            phases += [EdgePhase(step, "active", carried), EdgePhase(step + 1, "done")]
        return phases


class ForwardTimeline(Timeline):
    is_backward = False

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene, scene.model.record.calls, scene.model.call_numbers)

    def card_phases(self, card: Card) -> list[CardPhase]:
        runs = self.runs(card)
        if not runs:
            return [CardPhase(0, "done" if card.value.requires_grad else "constant")]
        phases = [CardPhase(0, "pending", has_value=False)]
        for first, last in runs:
            phases += [CardPhase(first, "active", has_value=False)]
            phases += [CardPhase(last + 1, "pending", has_value=False)]
        if self.model.error_at(card.calls[-1]):
            return [*phases[:-1], CardPhase(last, "failed", has_value=False)]
        return [*phases[:-1], CardPhase(last, "active"), CardPhase(last + 1, "done")]

    def edge_phases(self, edge: Edge) -> list[EdgePhase]:
        steps = sorted({self.numbers[use.call] for use in edge.uses})
        spans = [(steps[0], steps[-1])] if len(steps) > _MOST_REDRAWS else [(s, s) for s in steps]
        phases = [EdgePhase(0, "idle")]
        for first, last in spans:
            phases += [EdgePhase(first, "active"), EdgePhase(last + 1, "done")]
        return phases


class TangentTimeline(ForwardTimeline):
    """Forward mode. A tangent comes whole, with its value, so it has just one stage."""

    derivative = "tangent"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        assert self.model.tangents is not None
        self._tangents = self.model.tangents

    def derivative_of(self, value: Value, stage: int) -> Ref:
        return Ref("tangent", value)

    def card_phases(self, card: Card) -> list[CardPhase]:
        phases, value = super().card_phases(card), card.value
        if not self._tangents.has(value):
            ended = "cut" if value.requires_grad else "constant"
            return [each._replace(state=ended) if each.state == "done" else each for each in phases]
        if value is self._tangents.moved and not card.calls:
            phases = [CardPhase(0, "receiving"), CardPhase(1, "done")]
        return [each._replace(stage=int(each.has_value)) for each in phases]

    def edge_phases(self, edge: Edge) -> list[EdgePhase]:
        """Into a call's own card, it carries its term of the sum there. Else, the tangent."""
        carried: dict[float, list[Ref]] = {}
        target = edge.target
        for value, call, position in edge.uses if len(edge.uses) <= _MOST_REDRAWS else ():
            if (
                self.model.flow.stage_of(call, position)
                and self._tangents.moved not in call.outputs
            ):
                is_term = isinstance(target, Card) and target.call is call
                ref = Ref("part", target.value, position) if is_term else Ref("tangent", value)
                carried.setdefault(self.numbers[call], []).append(ref)
        return [
            each._replace(carried=carried.get(each.step, ())) if each.state == "active" else each
            for each in super().edge_phases(edge)
        ]


def timeline_for(scene: Scene, backward: bool) -> Timeline:
    if backward:
        return BackwardTimeline(scene)
    return TangentTimeline(scene) if scene.model.tangents else ForwardTimeline(scene)


def cut_by(model: ViewModel, edge: Edge) -> str | None:
    """Why no gradient comes back along an edge from a value that wants one, if none does."""
    if not model.has_backward:
        return None
    for value, call, _ in edge.uses:
        if not value.requires_grad or any(result.requires_grad for result in call.outputs):
            return None
    call = edge.uses[0].call
    return call.op.name if call.grad_enabled else "no_grad"
