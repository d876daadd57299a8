"""Running every rule over one backward pass."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from adept.diagnosis.case import Case
from adept.diagnosis.copies import find_identical_units
from adept.diagnosis.custom import find_wrong_backwards
from adept.diagnosis.flow import find_trends
from adept.diagnosis.half import find_underflows, name_overflows
from adept.diagnosis.hidden import find_hidden_overflows
from adept.diagnosis.leaks.future import find_seen_futures
from adept.diagnosis.leaks.reshapes import find_scrambles
from adept.diagnosis.leaks.samples import find_mixed_samples
from adept.diagnosis.losses.broadcast import find_broadcasts
from adept.diagnosis.losses.logits import find_non_logits
from adept.diagnosis.losses.targets import find_bad_targets
from adept.diagnosis.losses.terms import find_idle_terms
from adept.diagnosis.magnitudes import find_uninitialised, find_unscaled_inputs
from adept.diagnosis.missing import find_missing
from adept.diagnosis.non_finite import find_non_finite
from adept.diagnosis.stale import find_stale
from adept.diagnosis.transfers import find_round_trips
from adept.diagnosis.units import find_stuck_units, find_zero_layers
from adept.diagnosis.unregistered import find_unregistered
from adept.diagnosis.wording import in_turn
from adept.diagnosis.zeros import find_zero_gradients
from adept.records.findings import Report, Suspicion
from adept.records.passes import Pass
from adept.records.sources import Source

_OF_ONE_TURN = ("non_finite_value", "non_finite_grad", "hidden_overflow", "half_underflow")


def findings_of(record: Pass) -> Sequence[Report]:
    """Most serious first. They are made once, and then stay with the pass."""
    if record.findings is None:
        found = [] if record.facts is None else _examine(Case(record))
        record.findings = [_with_turn(record, each) for each in found if isinstance(each, Report)]
        record.suspicions = [each for each in found if isinstance(each, Suspicion)]
        record.facts = None  # they hold arrays from before the pass
    return record.findings


def suspicions_of(record: Pass) -> Sequence[Suspicion]:
    """What would be a finding if further passes bore it out."""
    findings_of(record)
    return record.suspicions


def _with_turn(record: Pass, found: Report) -> Report:
    """Numbers go wrong in one turn of a loop, while a slip in the code is in all of them."""
    finding, evidence = found
    if finding.kind not in _OF_ONE_TURN or not evidence.step:
        return found
    turn = in_turn(record.flow.steps[evidence.step - 1].call, record.calls)
    finding = dataclasses.replace(finding, message=finding.message + turn)
    return Report(finding, evidence._replace(detail=evidence.detail + turn))


def _examine(case: Case) -> list[Report | Suspicion]:
    non_finite = find_uninitialised(case) or find_non_finite(case)
    found: list[Report | Suspicion] = [
        *name_overflows(case, non_finite),
        *find_missing(case),
        *find_unregistered(case),
        *find_broadcasts(case),
    ]
    is_sound = not non_finite and case.record.failure is None
    measured = _find_by_measuring(case) if is_sound else []
    found += [*measured, *find_stale(case)]
    if not non_finite:
        blamed = {_source(each) for each in measured if isinstance(each, Report)}
        found += [each for each in _find_bad_scales(case) if _source(each) not in blamed]
    return [*found, *find_round_trips(case)]


def _find_by_measuring(case: Case) -> list[Report | Suspicion]:
    """One slip may show in several ways, so each place in the code is blamed once."""
    reshaped = find_mixed_samples(case) or find_scrambles(case)
    found = [
        *find_hidden_overflows(case),
        *find_underflows(case),
        *find_wrong_backwards(case),
        *find_non_logits(case),
        *find_bad_targets(case),
        *(reshaped or find_seen_futures(case)),
        *find_idle_terms(case),
        *find_zero_gradients(case),
        *find_identical_units(case),
        *find_unscaled_inputs(case),
    ]
    first: dict[object, Report | Suspicion] = {}
    for each in found:
        first.setdefault(_source(each) or id(each), each)
    return list(first.values())


def _source(found: Report | Suspicion) -> Source | None:
    return (found.report if isinstance(found, Suspicion) else found).finding.source


def _find_bad_scales(case: Case) -> list[Report]:
    """Badly scaled weights also leave units stuck, and that is not a second cause."""
    return find_trends(case) or find_stuck_units(case) or find_zero_layers(case)
