"""Confirming, over several of a loop's passes, what the rules for one pass report."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from adept.diagnosis.case import Case
from adept.diagnosis.loops.breakdown import Input, largest_input
from adept.diagnosis.loops.carried import find_carried
from adept.diagnosis.loops.slips import at_iteration
from adept.diagnosis.missing import explain_all
from adept.diagnosis.rules import findings_of, suspicions_of
from adept.records.findings import Report
from adept.records.iterations import Iteration
from adept.records.passes import Pass
from adept.records.runs import LeafInfo, Run

# The run's own events tell these better.
_REPLACED = ("stale_grad",)
# True of the weights as they are now, which training may well mend.
_PASSING = ("vanishing", "exploding", "dead_units", "saturated", "no_grad")
_NUMBERED = re.compile(r"\.\d+(?=\.)")
_SPARSER = 10  # each examination comes so many times as late as the one before


@dataclass(eq=False)
class Lead:
    """One kind of report at one line."""

    report: Report  # as it first came
    record: Pass
    leaves: list[LeafInfo]  # those that it marks
    needs: int  # sightings
    is_suspicion: bool
    updates: int  # how many there had been at the latest sighting that counted
    sightings: int = 1

    @property
    def is_settled(self) -> bool:
        return self.sightings >= self.needs

    @property
    def is_refuted(self) -> bool:
        """By what other iterations did."""
        kind, parameters = self.report.finding.kind, self.leaves
        if kind == "no_grad" and self.report.finding.op != "grad":
            # The cut's result is marked too, and may be a leaf: `loss.detach().requires_grad_()`.
            if any(x.optimizer for x in parameters):
                parameters = [x for x in parameters if x.optimizer or x.is_parameter]
            is_flat = self.report.finding.cause == "not_differentiable"  # it gets zeros
            reached = (x.has_had_gradient if is_flat else x.passes for x in parameters)
            return any(reached) or any(x.has_moved and not x.optimizer for x in parameters)
        if kind == "unregistered":
            return any(x.has_moved or x.is_used for x in parameters)
        return kind == "zero_gradient" and any(x.has_had_gradient for x in parameters)


class Examinations:
    """Those of one objective's passes: the first few, and then ever fewer."""

    def __init__(self, run: Run, first: int) -> None:
        self.due = first  # how many of its passes go by before the next one
        self.count = 0
        self.leads: dict[object, Lead] = {}
        self.unscaled: Report | None = None
        self.usual_input: Input | None = None
        self._run, self._updates = run, 0
        self._missed: set[object] = set()  # suspicions that some pass did not bear out

    def is_due(self, passes: int) -> bool:
        if passes >= self.due:
            return True
        if not self.leads:
            return False
        waiting = [lead for lead in self.leads.values() if not lead.is_settled]
        return any(not x.is_suspicion or self._run.updates > x.updates for x in waiting)

    def examine(self, iteration: Iteration, record: Pass, passes: int) -> None:
        if passes >= self.due:
            self.due = max(passes * _SPARSER, passes + 2)
        leaves = {leaf.born: leaf for leaf in self._run.leaves}
        seen: dict[object, Lead] = {}
        key: object
        for found, is_suspicion in self._reports(iteration, record, leaves):
            key = found.finding.kind, found.finding.cause, found.finding.source
            if key in seen or (is_suspicion and key in self._missed):
                continue
            lead, updates = self.leads.get(key), self._run.updates
            marked = (x.tensor.born for x in found.evidence.values if x.tensor)
            own = [leaves[born] for born in marked if born in leaves]
            if lead is None:
                needs = 3 if is_suspicion else 1 if found.finding.kind == "uninitialised" else 2
                found = at_iteration(found, iteration.number)
                lead = Lead(found, record, own, needs, is_suspicion, updates)
            elif not lead.is_suspicion or updates > lead.updates:
                lead.sightings, lead.updates = lead.sightings + 1, updates
            # An optimizer from before the watch, and what it holds, may be seen only at its step.
            lead.leaves = list(dict.fromkeys([*lead.leaves, *(x for x in own if x.optimizer)]))
            seen[key] = lead
        for key, lead in self.leads.items():
            if key not in seen and lead.is_suspicion:
                self._missed.add(key)
            elif key not in seen and lead.is_settled and lead.report.finding.kind not in _PASSING:
                seen[key] = lead
        self.leads, self.count = seen, self.count + 1

    def confirmed(self) -> Iterator[Lead]:
        is_all = self._run.is_over and self.count == 1  # no second pass will come
        for lead in self.leads.values():
            finding, leaves = lead.report.finding, lead.leaves
            if finding.cause == "unused" and self._takes_turns(leaves):
                continue
            if (lead.is_settled or (is_all and not lead.is_suspicion)) and not lead.is_refuted:
                yield lead

    def _takes_turns(self, idle: list[LeafInfo]) -> bool:
        """Whether a module numbered like theirs is in only some of the passes, as experts are."""
        kinds = {(x.model, _NUMBERED.sub("", x.path)) for x in idle if _NUMBERED.search(x.path)}
        most = max((leaf.passes for leaf in self._run.leaves), default=0)
        some = (leaf for leaf in self._run.leaves if 0 < leaf.passes < most)
        return any((leaf.model, _NUMBERED.sub("", leaf.path)) in kinds for leaf in some)

    def _reports(
        self, iteration: Iteration, record: Pass, leaves: Mapping[int, LeafInfo]
    ) -> Iterator[tuple[Report, bool]]:
        starved = _starved(record, leaves.values())
        if not self.count:
            self.usual_input = largest_input(record)
        found = [each for each in findings_of(record) if each.finding.kind not in _REPLACED]
        trained = {born for born, leaf in leaves.items() if leaf.is_used or leaf.has_moved}
        found += find_carried(record, iteration.since, trained)
        yield from (
            (each, False) for each in found if not each.finding.kind.startswith("non_finite")
        )
        if all(each.finding.kind != "no_grad" for each in found):
            yield from ((each, False) for each in starved)
        for suspicion, needs in suspicions_of(record):
            if needs == "repeats":
                yield suspicion, True
            elif not self.count:
                self.unscaled = suspicion


def _starved(record: Pass, leaves: Collection[LeafInfo]) -> list[Report]:
    """One pass takes a module that is cut off for a teacher, but those are in no optimizer."""
    held = {
        leaf.born
        for leaf in leaves
        if leaf.optimizer and leaf.optimizer.steps >= 2
        if not (leaf.passes or leaf.is_frozen or leaf.has_moved or leaf.is_used)
    }
    if not held or record.facts is None:
        return []
    calls = dict.fromkeys([*record.calls, *record.facts.makers.values()])
    values = [x for call in calls for x in call.tensors() if x.tensor and x.tensor.born in held]
    values = [x for x in values if x.requires_grad]
    found = explain_all(Case(record), values)
    return [each for each in found if each.finding.cause != "unused"]
