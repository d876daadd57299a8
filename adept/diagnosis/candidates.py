"""Which tensors a loss is presumably meant to train."""

from __future__ import annotations

from collections.abc import Iterator

from adept.diagnosis.case import Case, oldest_first
from adept.diagnosis.cuts import Reach, key_of
from adept.diagnosis.intent import has_learnt_before
from adept.graph.values import Value
from adept.ops.conversion import MakeLeaf

Named = tuple[str, Value]


def candidates(case: Case, reach: Reach) -> Iterator[Named]:
    """The model's parameters; else those of each module that learns; else whatever was cut off."""
    if case.model is not None:
        yield from ((name, each._current()) for name, each in case.model.named_parameters())
        return
    namer, seen = case.snapshot.namer, set()
    models = [
        m for m in case.called_models if any(reach.reaches(p._current()) for p in m.parameters())
    ]
    for value in (each._current() for model in models for each in model.parameters()):
        if key_of(value) not in seen:
            seen.add(key_of(value))
            yield namer.name(value), value
    cut_off = dict(reach.recent_cuts)
    if not models and all(_is_made_from_escape(case, reach, v) for v in reach.leaves.values()):
        cut_off.update(reach.escapes)
    for value in oldest_first(v for key, (v, _) in cut_off.items() if key is v.identity):
        maker, identity = case.maker(value), value.identity
        if identity is None or identity in seen:
            continue
        tensor = identity.tensor()
        if tensor is None or (maker is not None and not isinstance(maker.op, MakeLeaf)):
            continue
        # Beside a model that learns, a detached one is a generator, a teacher or a target.
        learns_elsewhere = tensor._grad is not None or has_learnt_before(value)
        if not models and (identity.place is not None or not learns_elsewhere):
            yield namer.name(value), value


def _is_made_from_escape(case: Case, reach: Reach, leaf: Value) -> bool:
    """As in `tensor(loss.item(), requires_grad=True)`."""
    if leaf in case.snapshot.roots:
        return True
    made = case.source(leaf.identity.site if leaf.identity else None)
    left = [case.source(site) for site in {cut.site for _, cut in reach.escapes.values()}]
    return any(made and each and (made.file, made.line) == (each.file, each.line) for each in left)
