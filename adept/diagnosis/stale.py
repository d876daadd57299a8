"""Gradients that were added to those which an update had already used."""

from __future__ import annotations

from adept.diagnosis.case import Case
from adept.diagnosis.cuts import key_of
from adept.diagnosis.finding import Evidence, Finding, report
from adept.diagnosis.wording import counted, listed, located
from adept.graph.values import Value
from adept.tensors.accumulation import Accumulation, is_unchanged


def find_stale(case: Case) -> list[Finding]:
    notes = {leaf: _stale_note(case, leaf) for leaf in case.leaves}
    if case.model is not None:
        own = {parameter._identity() for parameter in case.model.parameters()}
        notes = {leaf: note for leaf, note in notes.items() if key_of(leaf) in own}
    elif any(not note and leaf.identity and leaf.identity.place for leaf, note in notes.items()):
        return []  # as in a GAN, where the critic's are cleared only before its own turn
    stale = {leaf: note for leaf, note in notes.items() if note is not None}
    if not stale:
        return []
    worst = max(stale.values(), key=lambda note: note.stale_updates)
    names, source = case.names(list(stale)), case.source(worst.site)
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
