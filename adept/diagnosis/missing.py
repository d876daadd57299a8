"""Parameters that get no gradient, grouped by cause."""

from __future__ import annotations

from adept.backend.dtypes import is_floating
from adept.diagnosis.candidates import candidates
from adept.diagnosis.case import Case
from adept.diagnosis.cuts import Cut, Reach, is_fed_back
from adept.diagnosis.derivatives import Derivatives, describe_constant
from adept.diagnosis.intent import Intent, has_learnt_before
from adept.diagnosis.wording import counted, listed, located
from adept.records.facts import Named
from adept.records.findings import Evidence, Report, report
from adept.records.ops import Role
from adept.records.sources import Source
from adept.records.tables import Key, Value

_FROZEN, _UNUSED = Cut("frozen", "", "", None), Cut("unused", "", "", None)
_REMEDIES = {  # by op, or else by cause
    "rewrapped": "Keep the numbers in tensors; stack() joins several.",
    "Variable": "Use the tensor as it is, without Variable().",
    "not_differentiable": "Use a smooth stand-in, such as softmax or sigmoid.",
    "normal": "Draw it as mean + std * randn_like(std).",
    "sample": "Use .rsample(), or for a discrete draw put its log_prob in the loss.",
}


def find_missing(case: Case) -> list[Report]:
    record = case.record
    is_managed = case.steps and not record.roots[0].requires_grad
    if record.failure or not record.to_all_leaves or is_managed:
        return []
    search = _Search(case)
    groups = search.groups()
    if case.facts.model is None and groups and all(cut.cause == "frozen" for cut, _ in groups):
        frozen = [value for _, members in groups for _, value in members] + search.quantised
        groups = [] if search.intent.is_frozen_on_purpose(frozen) else groups
    groups.sort(key=lambda group: group[0].cause in ("frozen", "unused"))
    reports = [describe_constant(case, each) for each in search.derivatives.constants]
    reports += [search.describe(cut, members) for cut, members in groups]
    if not reports and not record.roots[0].requires_grad:
        return [_nothing_to_train(case)]
    return reports


def explain_one(case: Case, value: Value) -> Report | None:
    search = _Search(case)
    if search.reach.reaches(value):
        return _not_a_leaf(case, value)
    for constant in search.derivatives.constants:
        if value.key in constant.parameters:
            return describe_constant(case, constant._replace(parameters={value: value}))
    name = case.record.names.name(value)
    value, cut = _explain(case, search.reach, value)
    return search.describe(cut, [(name, value)])


def explain_all(case: Case, parameters: list[Value]) -> list[Report]:
    """By cause, for those that a run shows are meant to learn, unless they only make a target."""
    search = _Search(case)
    groups: dict[object, tuple[Cut, list[Named]]] = {}
    for value in {each.key: each for each in parameters}.values():
        if not (search.reach.reaches(value) or search.intent.is_teacher(value)):
            used, cut = _explain(case, search.reach, value)
            members = groups.setdefault((cut.cause, (cut.block or cut).site), (cut, []))[1]
            members.append((case.record.names.name(value), used))
    return [search.describe(cut, members) for cut, members in groups.values()]


class _Search:
    def __init__(self, case: Case) -> None:
        self.case, self.reach = case, Reach(case)
        self.intent, self.derivatives = Intent(case, self.reach), Derivatives(case, self.reach)
        self.quantised: list[Value] = []  # parameters whose dtype can have no gradient

    def groups(self) -> list[tuple[Cut, list[Named]]]:
        """The parameters that should get a gradient and do not, by what cuts them off."""
        case, reach = self.case, self.reach
        told = {key for constant in self.derivatives.constants for key in constant.parameters}
        groups: dict[object, tuple[Cut, list[Named]]] = {}
        for name, value in candidates(case, reach):
            if not is_floating(value.dtype):
                self.quantised.append(value)
                continue
            if reach.reaches(value) or value.key in told:
                continue
            value, cut = _explain(case, reach, value)
            if not self._is_harmless(value, cut):
                # Without a recording, one no_grad block cannot be told from the next.
                is_one_block = cut.cause == "no_grad" and cut.call is None
                key = cut.cause, None if is_one_block else (cut.block or cut).site
                groups.setdefault(key, (cut, []))[1].append((name, value))
        return list(groups.values())

    def _is_harmless(self, value: Value, cut: Cut) -> bool:
        intent, is_unused = self.intent, cut.cause == "unused"
        if intent.is_truncation(cut, value) or self._drops_out(value, cut):
            return True
        if is_unused and intent.is_idle_expert(value):
            return True
        if self.case.facts.model is not None:  # then the user has said that it should learn
            return False
        return has_learnt_before(value) if is_unused else intent.is_teacher(value)

    def _drops_out(self, value: Value, cut: Cut) -> bool:
        # The derivative of an op such as relu compares its input, which looks like a cut, as does
        # logging the function's value.
        is_incidental = cut.is_escape or cut.cause in ("unused", "not_differentiable")
        return is_incidental and self.derivatives.drop_out(value)

    def describe(self, cut: Cut, members: list[Named]) -> Report:
        case, call = self.case, cut.call
        names, values = [name for name, _ in members], [value for _, value in members]
        source = case.source(call.site if call else cut.site)
        if cut.cause in ("no_grad", "detach") and source and _is_sampling(source):
            cut = cut._replace(op="sample", by=".sample()")
        if self._drops_out(values[0], cut):
            cut, call = _UNUSED, None
            detail = f"The derivatives in the loss do not depend on {listed(names)}."
        else:
            detail = " ".join(
                filter(None, [_stated(cut, names, source), self._advice(cut, values)])
            )
        if not cut.is_certain:
            detail += " Record the forward pass to be sure."
        if call is not None and cut.cause not in ("frozen", "unused"):
            values = [*call.results[:1], *values]
        if source is None and values[0].tensor is not None:
            source = case.source(values[0].tensor.site)
        title = f"{counted(len(names), 'parameter')} {'gets' if len(names) == 1 else 'get'}"
        step = None if call is None else case.step_of.get(call)
        evidence = Evidence(f"{title} no gradient", detail, step, values)
        op = cut.op or None
        return report("no_grad", evidence, cause=cut.cause, op=op, source=source, names=names)

    def _advice(self, cut: Cut, values: list[Value]) -> str:
        """The remedy; or where the code may well be right, when it is."""
        intent, them = self.intent, "it" if len(values) == 1 else "them"
        if not is_floating(values[0].dtype):
            return f"A tensor of {values[0].dtype.name} can have no gradient."
        if cut.cause == "frozen":
            return f"Call .requires_grad_() to train {them}."
        if cut.cause == "unused":
            if all(map(intent.is_idle_expert, values)):
                return "That is normal for an expert which got none of this batch."
            if all(map(has_learnt_before, values)):
                return (
                    f"An earlier backward did reach {them}, so all is well if only some batches "
                    f"use {them}, as with an expert or a learned initial state."
                )
            return ""
        if cut.remedy:
            return cut.remedy
        if cut.cause == "not_differentiable" and cut.call and cut.call.op.is_a(Role.SOFTMAX):
            return "Check the axis, or for a single output use binary_cross_entropy_with_logits."
        if cut.op in _REMEDIES or cut.cause in _REMEDIES:
            return _REMEDIES.get(cut.op) or _REMEDIES[cut.cause]
        if is_fed_back(self.case, cut):
            return "Detach a state between iterations, after backward, and not at every step."
        if cut.op != "grad" and all(map(intent.may_be_teacher, values)):
            return "That is right only for a teacher or a target network."
        if cut.cause == "detach" and not any(value.is_member for value in values):
            return f"That is right only if another loss trains {them}, as with a GAN's generator."
        return ""


def _explain(case: Case, reach: Reach, value: Value) -> tuple[Value, Cut]:
    """The cause, and the version of the tensor that the forward pass used."""
    key: Key = value.key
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
    if case.facts.is_recorded_whole:
        return value, _UNUSED
    # Using only the indices from `max` or `sort` leaves no note.
    return value, reach.noted_cut(value) or _UNUSED._replace(is_certain=False)


def _is_sampling(source: Source) -> bool:
    """Whether the cut is inside a distribution's `sample`, where the user cannot see it."""
    start, stop = source.span
    rest, own = source.text[stop:], source.text[start:stop]
    return rest.startswith(".sample(") or (".sample(" in own and "detach" not in own)


def _stated(cut: Cut, names: list[str], source: Source | None) -> str:
    are = f"{listed(names)} {'is' if len(names) == 1 else 'are'}"
    are += "" if cut.is_certain else " probably"
    if cut.cause == "frozen":
        return f"{are} frozen, with requires_grad=False."
    if cut.cause != "unused":
        return f"{are} cut off by {cut.by}{located(source)}."
    if cut.call is None:
        return f"{are} not used in computing the loss."
    return f"{are} used{located(source)}, but the result never reaches the loss."


def _not_a_leaf(case: Case, value: Value) -> Report | None:
    """As with `w = randn(3, requires_grad=True) * 0.1`, where nobody holds the leaf."""
    call, origin = case.record.makers.get(value), value
    if call not in case.step_of or (value.tensor is not None and value.tensor.retains_grad):
        return None
    while (maker := case.record.makers.get(origin)) in case.step_of:
        if len(operands := list(maker.tensors())) != 1:
            return None
        origin = operands[0]
    # PyTorch's graph keeps a leaf alive. Nobody else can have one that was made on the way.
    made_at = origin.tensor and origin.tensor.site and origin.tensor.site.source
    is_nameless = made_at and call.site and str(made_at) == str(call.site.source)
    if origin.tensor is None or (origin.tensor.is_alive and not is_nameless):
        return None
    name, source = case.name(value), case.source(call.site)
    evidence = Evidence(
        f"{name} is not a leaf",
        f"it is the result of {call.op.name}{located(source)}, so the gradient passes through it "
        "to a tensor that nobody holds, and its .grad stays None. Call .requires_grad_() after the "
        "last op, or .retain_grad() just to see the gradient.",
        case.step_of.get(call),
        [value],
    )
    op = call.op.name
    return report("no_grad", evidence, cause="not_a_leaf", op=op, source=source, names=[name])


def _nothing_to_train(case: Case) -> Report:
    root = case.record.roots[0]
    evidence = Evidence(
        "The loss has no gradient",
        f"{case.name(root)} does not require grad. Give an input requires_grad=True, and compute "
        "it outside no_grad(), without detach(), and with create_graph=True in any grad().",
        values=[root],
    )
    return report("no_grad", evidence, cause="frozen", names=case.names([root]))
