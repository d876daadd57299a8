"""Saying how two passes part."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.comparison.aligning import Alignment
from adept.comparison.arguments import differing, differing_numbers, is_same_op, operand_name
from adept.comparison.gaps import between, differences, epsilon
from adept.comparison.judging import Parting
from adept.comparison.sides import Side, computing, is_plumbing, size
from adept.comparison.trials import Stretch
from adept.comparison.wording import (
    apart,
    example,
    in_each,
    name_of,
    ops,
    outermost,
    place,
    sentence,
    source,
)
from adept.diagnosis.wording import in_turn, listed
from adept.records.data import summary_of
from adept.records.findings import Evidence, Report, report
from adept.records.ops import Role
from adept.records.sources import source_of
from adept.records.tables import Call, Value

_DRAWS = frozenset({"bernoulli", "multinomial"})
_MODULE_HOOKS = frozenset({"ModuleBoundary", "BackwardHookFunction"})  # adept's, and PyTorch's
_DRAWING = re.compile(r"\b(rand(n|int|perm)?(_like)?|r?sample)\(")
_RESEED = "Set the same seed before each pass, or leave the draw out, as `model.eval()` does."
_RELOAD = "Give both models the same weights first, as with `load_state_dict`."
_LEAST_TO_CORRELATE = 24


class _Cause(NamedTuple):
    kind: str
    cause: str
    title: str
    text: str
    call: Call | None  # in b: to blame, or else next to what b lacks
    op: str | None = None  # if not that call's


class Explanation:
    def __init__(self, aligned: Alignment, parting: Parting) -> None:
        self._aligned, self._parting, self._a, self._b = aligned, parting, parting.a, parting.b
        self._labels = aligned.a.label, aligned.b.label
        self._record, self._backward = aligned.b.record, parting.b.backward
        self._name = name_of(self._record, parting.b.target)

    def report(self) -> Report:
        target = self._b.target
        cause = self._of_gradient() if self._backward else self._of_value()
        call, (numbers, index) = cause.call, self._numbers()
        is_blamed = call is not None and not self._backward and cause.kind != "input"
        marked = [call.outputs[0], target] if call and is_blamed else [target]
        step = self._record.flow.step_of.get(call) if call else None
        advice = _RESEED * (cause.cause == "random")
        advice = _RELOAD if advice and target.is_member else advice
        told = sentence(cause.text) + in_turn(call, self._record.calls) * (cause.kind != "input")
        detail = " ".join(filter(None, [told, numbers, advice]))
        return report(
            cause.kind,
            Evidence(cause.title, detail, step, marked, True),
            cause=cause.cause,
            op=cause.op or (call.op.name if call else None),
            source=source(call),
            names=[self._record.title(target)],
            index=index,
        )

    def _numbers(self) -> tuple[str, tuple[int, ...] | None]:
        a, b, gap, outcome, wrong, _ = self._parting
        if size(a.target) != size(b.target):
            shapes = in_each(a.target.shape, b.target.shape, self._labels)
            return f"{self._name} has the shape {shapes}.", None
        arrays, lead = (a.recorded, b.recorded), ""
        if outcome and not wrong and outcome.gap.relative < gap.relative / 2:  # rounding hides it
            arrays, lead = outcome.arrays, "Run again from the same numbers, "
        if arrays[0] is not None and arrays[1] is not None:
            pair = arrays[0], arrays[1].reshape(b.target.shape)
            text, index = example(self._name, pair, self._labels, self._backward)
            return sentence(lead + text), index
        x, y = (summary_of(own.side.numbers(own.target, own.backward)) for own in (a, b))
        assert x is not None and y is not None
        figures = {"norm": (x.whole_norm, y.whole_norm), "mean": (x.mean, y.mean)}
        figures |= {"minimum": (x.low, y.low), "maximum": (x.high, y.high)}
        which = max(figures, key=lambda key: between(*map(np.array, figures[key])).relative)
        what = f"the {which} of {'the gradient of ' * self._backward}{self._name}"
        if not between(*map(np.array, figures[which])).distance:
            return f"{self._name} has the same statistics, but its thumbnails differ.", None
        return sentence(f"{what} is {in_each(*apart(*figures[which]), self._labels)}"), None

    def _of_value(self) -> _Cause:
        a, b = self._a, self._b
        if not b.calls and b.target not in self._record.makers and not computing(a.calls):
            return self._of_input()
        drawn = next(filter(_draws, b.calls), None)
        if (
            drawn
            and any(map(_draws, a.calls))
            and not differing_numbers(self._aligned.partners.get(drawn), drawn)
        ):
            text = f"{drawn.op.name}{place(drawn)} drew other numbers"
            return _Cause("value", "random", "A random draw differs", text, drawn)
        return self._of_record() or self._of_calls("value")

    def _of_input(self) -> _Cause:
        value, other = self._b.target, self._a.target
        user = next(iter(self._b.side.uses.get(value, ())), None)
        if user is None:
            text = f"Nothing is known of how {self._name} was computed"
            return _Cause("value", "numbers", "The results differ", text, None)
        info = value.tensor
        is_parameter = info is not None and info.is_parameter
        noun = "A parameter" if is_parameter else "A buffer" if value.is_member else "An input"
        text = f"{self._name} goes into {user.op.name}{place(user)}"
        if value.earlier is not None:
            text += f", and was made by {value.earlier.op} before the calls of the pass"
        is_mask = "dropout" in user.op.name and value is not user.inputs[0]
        if is_mask and value.shape == other.shape:
            return _Cause("input", "random", "A random draw differs", text, user)
        cause, x, y = "numbers", self._a.recorded, self._b.recorded
        if x is None or y is None or x.size != y.size:
            cause = "numbers" if value.shape == other.shape else "shape"
        elif y.ndim > 1 and between(x, y.swapaxes(-1, -2)).relative <= 2 * self._rounding:
            cause, text = "transposed", f"{text}, and is the transpose of {self._labels[0]}'s"
        elif _was_drawn(value) and not is_parameter and not _is_related(x, y):
            return _Cause("input", "random", "A random draw differs", text, user)
        elif _is_another_draw(x, y):
            text += ", and looks like another random draw of the same distribution"
            return _Cause("input", "random", f"{noun} differs", text, user)
        elif y.size > 1:
            agree = np.abs(differences(x, y)) <= 2 * self._rounding * np.abs(y.astype(float))
            count = int(np.count_nonzero(~agree))
            text += f", and differs in {count:,} of its {y.size:,} elements"
        return _Cause("input", cause, f"{noun} differs", text, user)

    @property
    def _rounding(self) -> float:
        return max(epsilon(own.target.dtype) for own in (self._a, self._b))

    def _of_record(self) -> _Cause | None:
        """If the calls do the same in exact arithmetic, and yet the numbers differ."""
        _, b, gap, outcome, wrong, _ = self._parting
        is_unlike = gap.distance == math.inf and size(self._a.target) == size(b.target)
        if not b.calls or not (wrong or (is_unlike and outcome and not outcome.differs)):
            return None
        wrong = wrong or next(own.side for own in (b, self._a) if not _is_finite(own))
        call = computing(b.calls)[-1] if computing(b.calls) else b.calls[-1]
        kind, what = "value", f"{call.op.name}{place(call)}"
        if self._backward:
            kind, what = "gradient", f"the derivative of {what}"
        dtype = (b if wrong is b.side else self._a).target.dtype.name
        if is_unlike and outcome and np.isfinite(outcome.arrays[0]).all():
            text = f"{what} leaves the range of {dtype} in {wrong.label}, and in float64 would not"
            return _Cause(kind, "overflow", "An op overflows", text, call)
        text = (
            f"{what} gets the same numbers, but what it gave in {wrong.label} is not what it gives "
            f"when run again, by more than {dtype} rounds"
        )
        return _Cause(kind, "result", "The same op gives another result", text, call)

    def _of_calls(self, kind: str) -> _Cause:
        ours, theirs = self._unshared()
        first, second = self._labels
        here = theirs[-1] if theirs else next(iter(computing(self._b.calls) or self._b.calls), None)
        here = here or next(iter(self._b.side.uses.get(self._b.target, ())), None)
        if not ours and not theirs:
            return self._of_operands(kind)
        if not ours or not theirs:
            calls, label = (ours, first) if ours else (theirs, second)
            text = f"only {label} runs {ops(calls)}{place(outermost(calls))}"
            text += f", before {here.op.name}" if ours and here and not self._backward else ""
            text = text.replace("only", "Only", 1)
            title, call = "One pass has a call that the other lacks", theirs[0] if theirs else here
            kind = "gradient" if self._backward else "structure"
            return _Cause(kind, "call", title, text, call, calls[0].op.name)
        title = "A derivative differs" if self._backward else "A call computes something else"
        names = [[call.op.name for call in calls] for calls in (ours, theirs)]
        x, y = ours[0], theirs[0]
        has_other_mode = x.op.arguments.keys() != y.op.arguments.keys() or differing_numbers(x, y)
        if names[0] == names[1] or (x.op.name == y.op.name and has_other_mode):
            return self._of_arguments(kind, title, ours[0], theirs[0])
        text = (
            f"{second} runs {ops(theirs)}{place(outermost(theirs))}, where {first} runs {ops(ours)}"
        )
        if len(ours) == len(theirs) == 1:
            if {x.op.name, y.op.name} in ({"linear", "addmm"}, {"linear", "matmul"}):
                text += ". Only linear transposes its weight"
            return _Cause(kind, "op", title, text, here)
        text += ". These calls cannot be matched one by one, so only their ends were compared"
        fused = ours[0].op.name if len(ours) == 1 else None
        return _Cause(kind, "stretch", "A run of calls differs", text, outermost(theirs), fused)

    def _of_arguments(self, kind: str, title: str, ours: Call, theirs: Call) -> _Cause:
        where = f"{theirs.op.name}{place(theirs)}"
        if found := differing(ours, theirs):
            each = [f"{name} is {in_each(*pair, self._labels)}" for name, pair in found.items()]
            return _Cause(kind, "argument", title, f"For {where}, {'; '.join(each[:3])}", theirs)
        for at, (x, y) in enumerate(zip(ours.inputs, theirs.inputs)):
            name = operand_name(theirs, at)
            if (x is None) != (y is None):
                text = f"Only {self._labels[x is None]} gives {name} to {where}"
                return _Cause(
                    kind if self._backward else "structure", "operand", title, text, theirs
                )
            if type(x) is type(y) is Value and x.shape != y.shape:
                text = (
                    f"For {where}, {name} has the shape {in_each(x.shape, y.shape, self._labels)}"
                )
                return _Cause(kind, "shape", title, text, theirs)
        return _Cause(kind, "op", title, f"The inputs of {where} agree", theirs)

    def _of_operands(self, kind: str) -> _Cause:
        """Both run the same calls."""
        calls, aligned = self._b.calls, self._aligned
        for ours, theirs in zip(self._a.calls, calls):
            for x, y in zip(ours.tensors(), theirs.tensors()):
                is_made = x in aligned.a.record.makers or y in self._record.makers
                if aligned.twins.get(y) is not x and (is_made or y in aligned.twins):
                    names = aligned.a.record.title(x), self._record.title(y)
                    text = f"{theirs.op.name}{place(theirs)} takes {in_each(*names, self._labels)}"
                    kind = "gradient" if self._backward else "structure"
                    return _Cause(kind, "operand", "A call takes another tensor", text, theirs)
        if not calls:
            text = f"{self._name} is another tensor in {self._labels[0]}"
            return _Cause("structure", "operand", "The roots differ", text, None)
        call = next((x for x in calls if x.op.is_a(Role.CUSTOM)), (computing(calls) or calls)[-1])
        where = f"{call.op.name}{place(call)}"
        if self._backward:
            text = f"the backward of {where} gets the same gradient, but sends on another"
            return _Cause(kind, "derivative", "A derivative differs", text, call)
        sides = (self._aligned.a, self._a.calls), (self._aligned.b, calls)
        operands = [side.data(x) for side, own in sides for each in own for x in each.tensors()]
        text = f"the inputs of {where} agree"
        if not all(data.is_whole for data in operands):
            text += ", as far as they were kept"
        return _Cause(kind, "result", "A call gives other numbers", text, call)

    def _unshared(self) -> tuple[list[Call], list[Call]]:
        """The calls of each stretch that the other lacks. Views count only if nothing else does."""
        partners, ours = self._aligned.partners, set(self._a.calls)
        shared = {y: x for y in self._b.calls if (x := partners.get(y)) in ours}
        shared = {y: x for y, x in shared.items() if x and is_same_op(x, y)}
        ours -= set(shared.values())
        xs, ys = (
            [x for x in self._a.calls if x in ours],
            [y for y in self._b.calls if y not in shared],
        )
        for runs in ((computing(xs), computing(ys)), (xs, ys)):
            xs, ys = (list(run) for run in runs) if any(runs) else (xs, ys)
            for end in (-1, 0):
                while xs and ys and is_same_op(xs[end], ys[end]):
                    del xs[end], ys[end]
            if xs or ys:
                break
        return xs, ys

    def _of_gradient(self) -> _Cause:
        a, b = self._a, self._b
        sender = next(iter(b.calls or b.side.uses.get(b.target, ())), None)
        for own in (b, a):
            for value in own.hooked:
                hooks = listed([change.by for change in own.side.flow.changes[value]])
                name = own.side.record.title(value)
                text = f"the hook {hooks} changes the gradient of {name} in {own.side.label}"
                maker = self._record.makers.get(b.target)
                return _Cause(
                    "gradient", "hook", "A hook changes a gradient", text, maker or sender
                )
        for own in (b, a):
            for call in (x for x in own.calls if x.op.name in _MODULE_HOOKS and a.ops != b.ops):
                text = f"the backward hook{place(call)} changes a gradient in {own.side.label}"
                return _Cause(
                    "gradient",
                    "hook",
                    "A hook changes a gradient",
                    text,
                    call if own is b else sender,
                )
        is_seeded = all(own.side.has_gradient(own.target) for own in (a, b))
        if b.target in self._record.roots and not b.calls and is_seeded:
            text = f"Backward starts from another gradient for {self._name}"
            return _Cause("gradient", "seed", "The seeds differ", text, None)
        for own, other in ((b, a), (a, b)):
            cut = _cut(own.side, own.target)
            is_lacking = not own.side.has_gradient(own.target)
            if is_lacking or (cut and len(other.calls) > len(own.calls)):
                how = "it gets none" if own.target.requires_grad else "it does not require grad"
                if cut is not None:
                    by = cut.op.name if cut.grad_enabled else f"{cut.op.name} under no_grad"
                    how = f"{by}{place(cut)} cuts it off"
                senders = f" from {ops(other.calls)}" * bool(other.calls)
                text = (
                    f"{self._name} gets a gradient{senders} in "
                    f"{other.side.label}, but in {own.side.label} {how}"
                )
                blamed = cut if cut and own is b else sender
                return _Cause("gradient", "cut", "A gradient is cut off", text, blamed)
        return self._of_record() or self._of_calls("gradient")


def _draws(call: Call) -> bool:
    """Also for a call that draws its own dropout mask."""
    name, rate = call.op.name, call.op.arguments.get("dropout_p")
    return call.op.is_a(Role.SAMPLE) or name in _DRAWS or bool(rate) or "dropout" in name


def _cut(side: Side, value: Value) -> Call | None:
    """A call that makes something with no gradient from a tensor, or from what that comes from."""
    queue, seen, is_before = [value], {value}, value.requires_grad
    for each in queue:
        for call in side.uses.get(each, ()) if is_before else side.calls_into(each, False):
            made = call.outputs[0]
            if any(x.requires_grad for x in call.tensors()) and not made.requires_grad:
                if epsilon(made.dtype):
                    return call
            elif is_plumbing(call) or not is_before:
                onward = [made] if is_before else [x for x in call.tensors() if epsilon(x.dtype)]
                queue += [x for x in onward if x not in seen]
                seen.update(onward)
    return None


def _is_finite(own: Stretch) -> bool:
    summary = summary_of(own.side.numbers(own.target, own.backward))
    return summary is None or summary.is_finite


def _was_drawn(value: Value) -> bool:
    """A draw is no op, so only the expression that made a leaf can tell."""
    made = source_of(value.tensor.site if value.tensor else None)
    return bool(_DRAWING.search(made.text[slice(*made.span)]))


def _is_related(x: HostArray, y: HostArray) -> bool:
    """Whether one looks like the other with a few elements changed, or all of them alike."""
    x, y = (each.astype(np.float64).ravel() for each in (x, y))
    with np.errstate(all="ignore"):
        chance = min(3 / math.sqrt(x.size), 0.99)
        is_correlated = x.size > 2 and not abs(np.mean(_scores(x) * _scores(y))) < chance
    is_shuffled = len(np.unique(x)) > x.size / 2 and between(np.sort(x), np.sort(y)).relative < 1e-6
    return is_correlated or is_shuffled


def _scores(x: HostArray) -> HostArray:
    return np.asarray((x - x.mean()) / x.std())


def _is_another_draw(x: HostArray, y: HostArray) -> bool:
    """Whether they have one mean and spread, and yet nothing to do with each other."""
    if x.size < _LEAST_TO_CORRELATE or _is_related(x, y):
        return False
    x, y = x.astype(np.float64), y.astype(np.float64)
    apart = max(abs(x.mean() - y.mean()), abs(x.std() - y.std()))
    return bool(apart < 4 / math.sqrt(x.size) * x.std())
