"""Which tensors a loss is presumably meant to train."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from adept.diagnosis.case import Case, oldest_first
from adept.diagnosis.cuts import Reach, is_fed_back
from adept.diagnosis.intent import has_learnt_before
from adept.records.facts import Named
from adept.records.ops import Role
from adept.records.tables import Value


def candidates(case: Case, reach: Reach) -> Iterator[Named]:
    """The model's parameters; else those of each module that learns; else whatever was cut off."""
    if case.facts.model is not None:
        yield from case.facts.model.parameters
        return
    names, seen = case.record.names, set()
    models = [m for m in case.facts.called if any(reach.reaches(p) for _, p in m.parameters)]
    for value in (each for model in models for _, each in model.parameters):
        if value.key not in seen:
            seen.add(value.key)
            yield names.name(value), value
    cut_off = dict(reach.recent_cuts)
    if not models and all(_is_made_from_escape(case, reach, v) for v in reach.leaves.values()):
        cut_off.update(reach.escapes)
    is_state = functools.cache(lambda cut: is_fed_back(case, cut))
    for value in oldest_first(v for key, (v, _) in cut_off.items() if key is v.tensor):
        maker, tensor = case.maker(value), value.tensor
        if tensor is None or tensor in seen or not tensor.is_alive or tensor.is_result:
            continue
        if maker is not None and not maker.op.is_a(Role.NEW_LEAF):
            continue
        # Beside a model that learns, a detached one is a generator, a teacher or a target.
        learns_elsewhere = tensor.has_grad or has_learnt_before(value)
        if learns_elsewhere:
            is_meant = not models and tensor.place is not None and not _trains_members(reach)
        else:
            is_meant = not models or is_state(cut_off[tensor][1])
        if is_meant:
            yield names.name(value), value


def _trains_members(reach: Reach) -> bool:
    """As when a module's `forward` is called directly, which leaves no trace of the module."""
    return any(leaf.is_member for leaf in reach.leaves.values())


def _is_made_from_escape(case: Case, reach: Reach, leaf: Value) -> bool:
    """As in `tensor(loss.item(), requires_grad=True)`."""
    if leaf in case.record.roots:
        return True
    made = case.source(leaf.tensor.site if leaf.tensor else None)
    left = [case.source(site) for site in {cut.site for _, cut in reach.escapes.values()}]
    return any(made and each and (made.file, made.line) == (each.file, each.line) for each in left)
