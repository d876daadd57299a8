"""Gradients that were added to those which an update had already used.

That alone does no harm. A GAN's generator adds to the critic's used gradients on every turn, and
the critic clears them before its own. What counts is that an update uses the sum.
"""

from __future__ import annotations

from adept.diagnosis.case import Case, oldest_first
from adept.diagnosis.cuts import key_of
from adept.diagnosis.finding import Evidence, Report, report
from adept.diagnosis.wording import counted, listed, located
from adept.graph.values import Value
from adept.tensors.staleness import Accumulation, is_unchanged, stale_updates


def find_stale(case: Case) -> list[Report]:
    notes = {leaf: note for leaf in case.leaves if (note := _stale_note(case, leaf))}
    if not notes:
        return []
    stale = {leaf: note for leaf, note in notes.items() if _was_used(leaf, note)}
    if not stale and _nothing_was_cleared(case, notes):
        stale = notes
    if case.model is not None:
        own = {parameter._identity() for parameter in case.model.parameters()}
        stale = {leaf: note for leaf, note in stale.items() if key_of(leaf) in own}
    if not stale:
        return []
    worst = max(stale.values(), key=lambda note: note.stale_updates)
    # The latest backward to reach these tensors may be another loss's.
    site = case.snapshot.backward.site if _later_passes(case) is not None else None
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
    note = leaf.identity.accumulation if leaf.identity else None
    if note is None or not note.stale_updates or leaf.identity is None or not case.steps:
        return None
    tensor = leaf.identity.tensor()
    if tensor is None or tensor._grad is None:
        return None
    is_this_pass = note.order > case.steps[0].call.order
    return note if is_this_pass or is_unchanged(tensor._grad, note.grad) else None


def _was_used(leaf: Value, note: Accumulation) -> bool:
    """Whether a second update has used what the first had."""
    tensor = leaf.identity.tensor() if leaf.identity else None
    return note.stale_updates > 1 or (tensor is not None and stale_updates(tensor) > 1)


def _nothing_was_cleared(case: Case, notes: dict[Value, Accumulation]) -> bool:
    """Whether this loss's own backward found old gradients in every leaf that it reached.

    Then whichever of them it was run for is spoilt, and there is no need to wait for the update.
    """
    later, site = _later_passes(case), case.snapshot.backward.site
    if later is None or len(notes) < len(case.leaves):
        return False
    return all(
        note.site == site and not any(order < note.order for order in later)
        for note in notes.values()
    )


def _later_passes(case: Case) -> list[int] | None:
    """When each backward after this loss's own ran. None if its own was not recorded."""
    own = case.snapshot.backward.order
    orders = [each.order for log in case.snapshot.logs for each in log.passes]
    return [order for order in orders if order > own] if own in orders else None
