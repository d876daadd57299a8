"""The places where a gradient is cut off, and the tensors that lie behind each."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from adept.diagnosis.case import Case
from adept.records.ops import OpInfo, Role
from adept.records.scopes import CUT_OFF_CHECKPOINT, Scope
from adept.records.sources import Site
from adept.records.tables import WITH_GRAPH, WITHOUT_GRAPH, Call, Key, Value

_ESCAPES = {"item": ".item()", "tolist": ".tolist()", "numpy": "NumPy", "dlpack": "DLPack"}
_MOST_CALLS_IN_A_STEP = 200
_FLAT = (Role.STAIRCASE, Role.SAMPLE)  # they send a gradient, but it is always 0


class Cut(NamedTuple):
    cause: str
    op: str
    by: str  # as a message puts it
    site: Site | None
    call: Call | None = None
    block: Call | None = None  # the last op of the no_grad block that it is in
    is_escape: bool = False
    is_certain: bool = True  # that its result is what the loss used
    remedy: str = ""  # if the op's name does not say it


def cut_by(
    op: OpInfo | str, site: Site | None, grad_enabled: bool, call: Call | None = None
) -> Cut:
    """`op` is an op, or the way in which the numbers left adept."""
    if op == "bool":
        return Cut("not_differentiable", "bool", "a Python condition", site, is_escape=True)
    if op == WITHOUT_GRAPH:
        return Cut("no_grad", "grad", "a grad() without create_graph=True", site)
    if op == "tensor":
        return Cut("rewrapped", op, "copying into a new tensor", site, is_escape=True)
    if isinstance(op, str):
        return Cut("rewrapped", op, f"a trip through {_ESCAPES.get(op, op)}", site, is_escape=True)
    if op.is_a(Role.DETACH) and op.name == "data":
        return Cut("data", op.name, ".data", site, call)
    if op.is_a(Role.DETACH):
        return Cut("detach", op.name, ".detach()", site, call)
    if op.is_a(Role.REWRAP):
        return Cut("rewrapped", op.name, f"{op.name}(...)", site, call)
    if not grad_enabled and call and CUT_OFF_CHECKPOINT in call.scope.path.split("/"):
        by = "a reentrant checkpoint, none of whose inputs requires grad,"
        return Cut("no_grad", op.name, by, site, call, remedy="Pass use_reentrant=False.")
    if not grad_enabled:
        return Cut("no_grad", op.name, "no_grad()", site, call)
    if op.is_a(Role.CAST):
        by = f"a cast to {str(op.arguments['dtype']).rpartition('.')[2]}"
    elif op.is_a(*_FLAT):
        by = f"{op.name}, whose slope is 0,"
    elif call is not None and has_one_class(call):
        by = f"{op.name} over a single class, whose result never changes,"
    elif op.differentiable:
        by = f"{op.name}, which has no derivative for this path,"
    else:
        by = f"{op.name}, which has no derivative,"
    return Cut("not_differentiable", op.name, by, site, call)


def _cut_at_step(call: Call) -> Cut:
    """For an input that got nothing although the call's backward ran."""
    cut = cut_by(call.op, call.site, True, call)
    if not call.op.is_a(Role.CUSTOM):
        return cut
    return cut._replace(
        by=f"{call.op.name}, whose backward returns None for that input,",
        remedy="Return its gradient there, in the order of forward's arguments.",
    )


def is_fed_back(case: Case, cut: Cut) -> bool:
    """Whether a loop detaches a state at every step: what is cut off comes from the same cut."""
    if cut.call is None or not cut.call.op.is_a(Role.DETACH):
        return False
    queue, seen = [cut.call], {cut.call}
    for call in queue:
        for maker in map(case.maker, call.tensors()):
            if maker is None or maker in seen or maker.order < case.facts.horizon:
                continue
            if (maker.site, maker.op.name) == (cut.site, cut.op):
                return True
            if len(queue) < _MOST_CALLS_IN_A_STEP:
                seen.add(maker)
                queue.append(maker)
    return False


def has_one_class(call: Call) -> bool:
    """Whether it is a softmax over an axis of size 1, which always gives 1."""
    if not call.op.is_a(Role.SOFTMAX):
        return False
    shape = call.inputs[0].shape
    return not shape or shape[int(call.op.arguments.get("dim", min(len(shape) - 1, 1)))] == 1


class Reach:
    """Which tensors the gradient reaches, and what keeps it from the others."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self.horizon, self.end = case.facts.horizon, case.facts.end
        self._frontier: list[tuple[Value, Cut | None]] = []
        flat = {c for calls in case.by_op.values() if calls[0].op.is_a(*_FLAT) for c in calls}
        lone = set(filter(has_one_class, case.with_role(Role.SOFTMAX)))
        self._live = _live_values(case, flat | lone)
        if lone and not self._live.isdisjoint(case.leaves):  # as in attention over a single token
            self._live = _live_values(case, flat)
        roots = [root for root in case.record.roots if case.step_at(root) is None]
        ends = [value for value in (*roots, *case.leaves) if value in self._live]
        self._frontier += [(value, None) for value in ends]
        for step in case.steps if len(self._live) < len(case.record.values) else ():
            call = step.call
            for value in call.inputs:
                is_dark = type(value) is Value and value not in self._live
                if is_dark and not self._live.isdisjoint(call.outputs):
                    cut = _cut_at_step(call) if value.requires_grad else None
                    self._frontier.append((value, cut))
        self.leaves = {value.key: value for value in ends if value.requires_grad}

    def reaches(self, value: Value) -> bool:
        return value in self._live or value.key in self.leaves

    @functools.cached_property
    def recent_cuts(self) -> dict[Key, tuple[Value, Cut]]:
        return self._behind(self._frontier, self.horizon)

    def cuts_beside(self, values: Collection[Value]) -> dict[Key, tuple[Value, Cut]]:
        """Those of `recent_cuts` that lead to the loss other than through `values`."""
        return self._behind([end for end in self._frontier if end[0] not in values], self.horizon)

    @functools.cached_property
    def all_cuts(self) -> dict[Key, tuple[Value, Cut]]:
        return self._behind(self._frontier, -1)

    @functools.cached_property
    def escapes(self) -> dict[Key, tuple[Value, Cut]]:
        """The tensors whose numbers left adept while the loss was being computed."""
        starts = [(e.value, cut_by(e.how, e.site, True)) for e in self._case.facts.escapes]
        return self._behind(starts, self.horizon)

    @functools.cached_property
    def operands(self) -> dict[Key, tuple[Value, Call]]:
        """Each tensor's last use on the way to the loss, or else beside it."""
        facts = self._case.facts
        earlier = [c for c in facts.makers.values() if self.horizon < c.order < self.end]
        beside = [call for call in earlier if call.grad_enabled and call.op.differentiable]
        calls = [*beside, *facts.beside, *self._case.record.calls]
        return {value.key: (value, call) for call in calls for value in call.tensors()}

    def noted_cut(self, value: Value) -> Cut | None:
        """The engine's own note of a leaf's latest cut, for when there is no recording."""
        note = value.cut
        if note is None or note.by == WITH_GRAPH or not self.horizon < note.order < self.end:
            return None
        outermost = _outermost(note.scope)
        is_certain = outermost.parent is not None and outermost in self._outermost_scopes
        return cut_by(note.by, note.site, note.grad_enabled)._replace(is_certain=is_certain)

    @functools.cached_property
    def _outermost_scopes(self) -> set[Scope]:
        return set(map(_outermost, {step.call.scope for step in self._case.steps}))

    def _behind(
        self, starts: Iterable[tuple[Value, Cut | None]], horizon: int
    ) -> dict[Key, tuple[Value, Cut]]:
        """Each tensor that wants a gradient and lies behind `starts`, with its nearest cut."""
        found: dict[Key, tuple[Value, Cut]] = {}
        seen: set[Value] = set()
        queue: list[tuple[Value, Cut | None, Call | None]] = [(v, cut, None) for v, cut in starts]
        for value, cut, block in queue:
            if value in seen or (cut is not None and value in self._live):
                continue
            seen.add(value)
            if cut is not None and value.requires_grad and not self.reaches(value):
                found.setdefault(value.key, (value, cut))
                found[value] = value, cut
            call = self._case.maker(value)
            if call is None or call.order < horizon:
                continue
            block = None if call.grad_enabled else block or call
            is_cut = not value.requires_grad and not call.op.is_a(Role.NEW_LEAF)
            for operand in call.tensors():
                if is_cut and operand.requires_grad and not _escape_prevails(cut, call):
                    nearer = cut_by(call.op, call.site, call.grad_enabled, call)
                    queue.append((operand, nearer._replace(block=block), block))
                else:
                    queue.append((operand, cut, block))
        return found


def _live_values(case: Case, flat: Collection[Call]) -> set[Value]:
    """The values whose gradient has not come through a call that always sends 0."""
    live = set(case.record.roots)
    if not flat:
        return live.union(case.arrivals)
    for step in case.steps:
        if step.call not in flat and not live.isdisjoint(step.call.outputs):
            live.update(step.call.inputs[sent.position] for sent in step.sent)
    return live


def _outermost(scope: Scope) -> Scope:
    while scope.parent is not None and scope.parent.parent is not None:
        scope = scope.parent
    return scope


def _escape_prevails(cut: Cut | None, call: Call) -> bool:
    """In `x.detach().numpy()`, taking the detach away would not help."""
    return cut is not None and cut.is_escape and call.op.is_a(Role.DETACH)
