"""Parameters that get no gradient, grouped by cause."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from adept.diagnosis.case import Case, tensors_of
from adept.diagnosis.cuts import Cut, Reach, key_of
from adept.diagnosis.finding import Evidence, Report, report
from adept.diagnosis.wording import counted, listed, located
from adept.graph.node import Call
from adept.graph.scopes import Place
from adept.graph.values import GradientKey, Value
from adept.ops.conversion import MakeLeaf

if TYPE_CHECKING:
    from adept.nn.modules.module import Module
    from adept.tensors.tensor import Tensor

Named = tuple[str, Value]

_FROZEN, _UNUSED = Cut("frozen", "", "", None), Cut("unused", "", "", None)
_REMEDIES = {
    "rewrapped": " Keep the numbers in tensors; adept.stack joins several.",
    "not_differentiable": " Use a smooth stand-in, such as softmax or sigmoid.",
    "normal": " Draw it as mean + std * randn_like(std).",
}


def find_missing(case: Case) -> list[Report]:
    backward = case.snapshot.backward
    is_managed = case.steps and not backward.roots[0].requires_grad
    if backward.failure or not backward.to_all_leaves or is_managed:
        return []
    reach = Reach(case)
    groups: dict[object, tuple[Cut, list[Named]]] = {}
    for name, value in _candidates(case, reach):
        if not reach.reaches(value):
            value, cut = _explain(case, reach, value)
            if not _is_truncation(case, reach, cut):
                # Without a recording, one no_grad block cannot be told from the next.
                is_one_block = cut.cause == "no_grad" and cut.call is None
                key = cut.cause, None if is_one_block else (cut.block or cut).site
                groups.setdefault(key, (cut, []))[1].append((name, value))
    if case.model is None and _is_frozen_on_purpose(case, reach, list(groups.values())):
        return []
    findings = [_describe(case, reach, cut, members) for cut, members in groups.values()]
    if not findings and not backward.roots[0].requires_grad:
        return [_nothing_to_train(case)]
    return sorted(findings, key=lambda each: each.finding.cause in ("frozen", "unused"))


def explain_one(case: Case, tensor: Tensor) -> Report | None:
    reach, value = Reach(case), tensor._current()
    if reach.reaches(value):
        return None
    name = case.snapshot.namer.name(value)
    value, cut = _explain(case, reach, value)
    return _describe(case, reach, cut, [(name, value)])


def _candidates(case: Case, reach: Reach) -> Iterator[Named]:
    """The tensors that the user presumably wants to train."""
    if case.model is not None:
        yield from ((name, each._current()) for name, each in case.model.named_parameters())
        return
    namer, seen = case.snapshot.namer, set()
    models = _trained_models(case, reach)
    for value in (each._current() for model in models for each in model.parameters()):
        if key_of(value) not in seen:
            seen.add(key_of(value))
            yield namer.name(value), value
    cut_off = dict(reach.recent_cuts)
    if not models and all(_is_made_from_escape(case, reach, v) for v in reach.leaves.values()):
        cut_off.update(reach.escapes)
    for key, (value, _) in cut_off.items():
        maker, identity = case.maker(value), value.identity
        if key is not identity or identity is None or key in seen:
            continue
        tensor = identity.tensor()
        if tensor is None or (maker is not None and not isinstance(maker.op, MakeLeaf)):
            continue
        # Beside a model that learns, a detached one is a generator, a teacher or a target.
        learns_elsewhere = tensor._grad is not None or identity.accumulation is not None
        if not models and (identity.place is not None or not learns_elsewhere):
            yield namer.name(value), value


def _is_frozen_on_purpose(case: Case, reach: Reach, groups: list[tuple[Cut, list[Named]]]) -> bool:
    """Whether all that is left out is a pretrained base, or a target network off to the side."""
    if not groups or not reach.leaves or any(cut.cause != "frozen" for cut, _ in groups):
        return False
    frozen = {key_of(value) for _, members in groups for _, value in members}
    return not any(key_of(v) in frozen for step in case.steps for v in tensors_of(step.call))


def _is_made_from_escape(case: Case, reach: Reach, leaf: Value) -> bool:
    """As in `tensor(loss.item(), requires_grad=True)`."""
    if leaf in case.snapshot.roots:
        return True
    made = case.source(leaf.identity.site if leaf.identity else None)
    left = [case.source(site) for site in {cut.site for _, cut in reach.escapes.values()}]
    return any(made and each and (made.file, made.line) == (each.file, each.line) for each in left)


def _trained_models(case: Case, reach: Reach) -> list[Module]:
    """The outermost modules that were called, and of which some parameter gets a gradient."""
    places: dict[Place, None] = {}
    for scope in dict.fromkeys(step.call.scope for step in reversed(case.steps)):
        outermost, around = None, scope
        while around.parent is not None:
            outermost = around.label if isinstance(around.label, Place) else outermost
            around = around.parent
        if outermost is not None:
            places[outermost] = None
    modules = [place.module() for place in places if hasattr(place, "module")]
    return [
        module
        for module in modules
        if module is not None and any(reach.reaches(p._current()) for p in module.parameters())
    ]


def _explain(case: Case, reach: Reach, value: Value) -> tuple[Value, Cut]:
    """The cause, and the version of the tensor that the forward pass used."""
    key: GradientKey = key_of(value)
    found = reach.recent_cuts.get(value) or reach.recent_cuts.get(key)
    if found is None and value.requires_grad:
        found = reach.escapes.get(key) or reach.all_cuts.get(key)
    if found is not None:
        return found
    used = reach.operands.get(key)
    if used is not None and not used[0].requires_grad:
        return used[0], _FROZEN._replace(call=used[1])
    if not value.requires_grad:
        return value, _FROZEN
    if used is not None:
        return value, _UNUSED._replace(call=used[1])
    if reach.is_recorded_whole:
        return value, _UNUSED
    return value, reach.noted_cut(value) or _UNUSED._replace(is_certain=value.cut is None)


def _is_truncation(case: Case, reach: Reach, cut: Cut) -> bool:
    """Whether an earlier backward had already gone through what was cut off."""
    if cut.call is None or cut.cause not in ("detach", "data") or reach.horizon < 0:
        return False
    maker = case.maker(cut.call.inputs[0])
    return maker is not None and maker.order < reach.horizon and maker in reach.stepped_earlier


def _describe(case: Case, reach: Reach, cut: Cut, members: list[Named]) -> Report:
    names, values = [name for name, _ in members], [value for _, value in members]
    one = len(names) == 1
    subject, are = listed(names), "is" if one else "are"
    are += "" if cut.is_certain else " probably"
    call: Call | None = cut.call
    source = case.source(call.site if call else cut.site)
    if cut.cause == "frozen":
        detail = f"{subject} {are} frozen, with requires_grad=False."
        detail += " Call .requires_grad_() to train " + ("it." if one else "them.")
    elif cut.cause == "unused" and call is not None:
        detail = f"{subject} {are} used{located(source)}, but the result never reaches the loss."
    elif cut.cause == "unused":
        detail = f"{subject} {are} not used in computing the loss."
    else:
        detail = f"{subject} {are} cut off by {cut.by}{located(source)}."
        detail += _REMEDIES.get(cut.op if cut.op == "normal" else cut.cause, "")
        values = [*(call.results[:1] if call else ()), *values]
    detail += "" if cut.is_certain else " Record the forward pass to be sure."
    if source is None and values[0].identity is not None:
        source = case.source(values[0].identity.site)
    title = f"{counted(len(names), 'parameter')} {'gets' if one else 'get'} no gradient"
    evidence = Evidence(title, detail, None if call is None else case.step_of.get(call), values)
    op = cut.op or None
    return report("no_grad", evidence, cause=cut.cause, op=op, source=source, names=names)


def _nothing_to_train(case: Case) -> Report:
    root = case.snapshot.roots[0]
    evidence = Evidence(
        "The loss has no gradient",
        f"{case.name(root)} does not require grad. Give an input requires_grad=True, and compute "
        "it outside no_grad() and without detach().",
        values=[root],
    )
    return report("no_grad", evidence, cause="frozen", names=case.names([root]))
