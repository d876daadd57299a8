"""Gradients that were added to those which an update had already used.

That alone does no harm. A GAN's generator adds to the critic's used gradients on every turn, and
the critic clears them before its own. What counts is that an update uses the sum.
"""

from __future__ import annotations

from adept.diagnosis.case import Case, oldest_first
from adept.diagnosis.wording import counted, listed, located
from adept.records.findings import Evidence, Report, report
from adept.records.tables import Accumulation, Value


def find_stale(case: Case) -> list[Report]:
    notes = {leaf: note for leaf in case.leaves if (note := _stale_note(case, leaf))}
    if not notes:
        return []
    # Whether a second update has used what the first had.
    stale = {leaf: n for leaf, n in notes.items() if max(n.stale_updates, n.updates) > 1}
    if not stale and _nothing_was_cleared(case, notes):
        stale = notes
    if case.facts.model is not None:
        own = {parameter.key for _, parameter in case.facts.model.parameters}
        stale = {leaf: note for leaf, note in stale.items() if leaf.key in own}
    if not stale:
        return []
    worst = max(stale.values(), key=lambda note: note.stale_updates)
    # The latest backward to reach these tensors may be another loss's.
    site = case.record.site if case.facts.later_passes is not None else None
    names, source = case.names(oldest_first(stale)), case.source(site or worst.site)
    evidence = Evidence(
        "Old gradients were not cleared",
        f"backward{located(source)} added to the .grad of {listed(names)}, which still held that "
        f"of {counted(worst.stale_updates, 'earlier update')}. Call zero_grad() between an update "
        "and the next backward.",
        values=list(stale),
    )
    return [report("stale_grad", evidence, source=source, names=names)]


def _stale_note(case: Case, leaf: Value) -> Accumulation | None:
    """Only what has happened counts: `zero_grad` may yet come between forward and backward."""
    note = leaf.tensor.accumulation if leaf.tensor and leaf.tensor.has_grad else None
    if note is None or not note.stale_updates or not case.steps:
        return None
    is_this_pass = note.order > case.steps[0].call.order
    return note if is_this_pass or note.is_intact else None


def _nothing_was_cleared(case: Case, notes: dict[Value, Accumulation]) -> bool:
    """Whether this loss's own backward found old gradients in every leaf that it reached.

    Then whichever of them it was run for is spoilt, and there is no need to wait for the update.
    """
    later, site = case.facts.later_passes, case.record.site
    if later is None or len(notes) < len(case.leaves):
        return False
    return all(
        note.site == site and not any(order < note.order for order in later)
        for note in notes.values()
    )
