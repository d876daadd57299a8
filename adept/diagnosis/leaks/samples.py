"""One sample's output depends on the others' inputs, at an op where that is a slip.

Samples meet on purpose in batch norm, mixup, contrastive losses and graphs. So few kinds of op are
blamed: a reshape, a softmax or unit vector, and what takes the batch for a sequence.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from adept.diagnosis.case import Case, one_per_site, size
from adept.diagnosis.leaks.influence import Influence, Span
from adept.diagnosis.leaks.reshapes import REMEDY, feature_axis, reshapes, shape_before
from adept.diagnosis.losses.ranges import normalised_axes, way_back
from adept.diagnosis.wording import doer
from adept.records.findings import Report
from adept.records.ops import Role
from adept.records.tables import Call, Value

_SEQUENCE_OPS = ("lstm", "gru", "rnn", "attention")
_TITLE = "Samples leak into each other"
_NEAR, _MOST_TERMS = 12, 2


class Suspect(NamedTuple):
    call: Call
    given: Value
    made: Value


def find_mixed_samples(case: Case) -> list[Report]:
    # With two more axes, its rows may be the steps of a model that takes time first.
    predictions = [
        x for x in _predictions(case) if x.shape[0] > 1 >= sum(n > 1 for n in x.shape[1:])
    ]
    return next(filter(None, (_examine(case, each) for each in predictions[:_MOST_TERMS])), [])


def is_sequence_layer(call: Call) -> bool:
    return any(part in doer(call).lower() for part in _SEQUENCE_OPS)


def _examine(case: Case, prediction: Value) -> list[Report]:
    count = prediction.shape[0]
    moves = [
        Suspect(call, call.outputs[0], call.outputs[0])
        for call in reshapes(case)
        if count in call.outputs[0].shape and count in shape_before(case, call)
    ]
    softmaxes, sequences = _softmaxes(case, count), _sequence_layers(case, count)
    tables = _tables(case, count)
    if not (suspects := [*moves, *softmaxes, *sequences, *tables]):
        return []
    probes = _Probes(case, prediction, suspects)
    for check, some in [
        (probes.reshape, moves), (probes.softmax, softmaxes), (probes.sequence, sequences),
        (probes.table, tables),
    ]:  # fmt: skip
        if found := next(filter(None, map(check, some)), None):
            return [found]
    return []


def _predictions(case: Case) -> list[Value]:
    """What the terms of the loss make totals of."""
    found, queue = [], list(case.record.roots[:1])
    for value in queue:
        call = case.record.makers.get(value)
        if size(value) > 1 and not (call and _is_loss(call)):
            found.append(value)
        elif call is not None and len(queue) < _NEAR:
            queue += [each for each in call.tensors() if each.requires_grad and each not in queue]
    return found


def _is_loss(call: Call) -> bool:
    return call.op.name == "nll_loss" or call.op.is_a(Role.LOSS, Role.TAKES_LOGITS)


def _softmaxes(case: Case, count: int) -> list[Suspect]:
    """Also those that are written out, where the divisor or subtrahend has lost an axis."""
    found = []
    for call in one_per_site(
        call
        for call in case.stepped("softmax", "log_softmax", "normalize", "div", "sub")
        if call.outputs[0].shape.count(count) == 1 and size(call.outputs[0]) > count
    ):
        tensors, made = [*call.tensors()], call.outputs[0]
        if call.op.is_a(Role.SOFTMAX) or call.op.name == "normalize":
            if made.shape[int(call.op.arguments.get("dim", 1))] == count:
                found.append(Suspect(call, tensors[0], made))
        elif len(tensors) == 2 and size(tensors[1]) * count == size(tensors[0]):
            totals = way_back(case, tensors[1])
            if totals and totals[-1].op.name == "clamp":
                totals = way_back(case, totals[-1].inputs[0])
            if totals and totals[-1].op.name in ("sum", "logsumexp", "norm"):
                found.append(Suspect(call, tensors[0], made))
    return found


def _tables(case: Case, count: int) -> list[Suspect]:
    """Sums of a batch of sequences and the first `count` rows of a longer table."""
    found: list[Suspect] = []
    for call in case.stepped("add"):
        shape = call.outputs[0].shape
        if len(shape) == 3 and shape[0] == count and shape[1] > 1 and len(found) < _MOST_TERMS:
            for rows in (x for x in call.tensors() if x.shape == (count, 1, shape[2])):
                table = case.leaf_behind(rows)
                if table and table.is_member and table.shape[0] > count:
                    found.append(Suspect(call, call.outputs[0], call.outputs[0]))
    return found


def _sequence_layers(case: Case, count: int) -> list[Suspect]:
    """Those that may run along `count` steps, over a batch of more than one sequence."""

    def is_batch(value: Value) -> bool:
        shape = value.shape
        if len(shape) == 3:
            return count in shape[:2] and 1 not in shape[:2]
        return len(shape) == 4 and shape[2] == count and shape[0] > 1

    found = []
    fused = [op for op in case.by_op if any(part in op for part in _SEQUENCE_OPS)]
    for call in one_per_site(c for c in case.stepped(*fused)[::-1] if is_batch(c.outputs[0])):
        made = call.outputs[0]
        alike = [x for x in call.tensors() if x.shape[:-1] == made.shape[:-1]]
        found += [Suspect(call, given, made) for given in alike[:3]]
    squares = (c for c in case.stepped("matmul") if c.inputs[0].shape[2:] == (count, count))
    for call in one_per_site(reversed([c for c in squares if is_batch(c.outputs[0])])):
        found.append(Suspect(call, call.inputs[1], call.outputs[0]))
    for stack in one_per_site(c for c in case.stepped("stack")[::-1] if is_batch(c.outputs[0])):
        if (pick := _first_step(case, stack)) is not None:
            found.append(Suspect(pick, pick.inputs[0], stack.outputs[0]))
    return found


def _first_step(case: Case, stack: Call) -> Call | None:
    """Of a loop whose results are stacked, the call that takes one step from a sequence."""
    queue = [stack.inputs[0], stack.inputs[-1]]
    for value in queue:
        call = case.maker(value)
        if call is None or len(queue) > 8 * _NEAR:
            continue
        is_pick = call.op.is_a(Role.VIEW) and len(value.shape) == 2
        if is_pick and call.inputs[0].shape[:-1] == stack.outputs[0].shape[:-1]:
            return call
        queue += [x for x in call.tensors() if not x.is_member and x not in queue]
    return None


class _Probes:
    """What the first and the last row of the prediction depend on."""

    def __init__(self, case: Case, prediction: Value, suspects: list[Suspect]) -> None:
        self._case, self._prediction, self._count = case, prediction, prediction.shape[0]
        wanted = {value for each in suspects for value in each[1:]}
        since = min(maker.order if (maker := case.maker(x)) else -1 for x in wanted) - 1
        ends = [(0,) * len(prediction.shape), tuple(n - 1 for n in prediction.shape)]
        self._both = [Influence(case, prediction, index, wanted, since) for index in ends]

    def _spans(self, value: Value) -> list[tuple[list[int], list[int]]]:
        first, last = (each.span(value) for each in self._both)
        return [(a.tolist(), b.tolist()) for a, b in zip(first or (), last or ())]

    def _sample_axis(self, value: Value) -> int | None:
        """The one along which each row of the prediction has an index of its own."""
        own, spans = ([0], [self._count - 1]), enumerate(self._spans(value))
        return next((at for at, x in spans if x == own and value.shape[at] == self._count), None)

    def _is_shared(self, value: Value, *, but_for: int | None = None) -> bool:
        """Whether no axis keeps the two rows apart."""
        spans = [x for axis, x in enumerate(self._spans(value)) if axis != but_for]
        return bool(spans) and all(set(first) & set(last) for first, last in spans)

    def _is_handed_on(self, value: Value) -> bool:
        """From the row before the last. What a recurrence hands on fades long before the first."""
        return bool(spans := self._spans(value)) and all(
            set(first) & set(last) or (n == self._count and {n - 2, n - 1} <= set(last))
            for n, (first, last) in zip(value.shape, spans)
        )

    def reshape(self, suspect: Suspect) -> Report | None:
        case, call, made = self._case, suspect.call, suspect.made
        before = shape_before(case, call)
        if self._sample_axis(made) is None:
            return None
        spans = [each.span(made, before) for each in self._both]
        if all(span is None or _is_one_sample(span, before, self._count) for span in spans):
            return None
        detail = (
            f"{call.op.name}{{at}} turns {before} into {made.shape}, and so deals each of the "
            f"{self._count} samples' elements out among the others. {REMEDY}"
        )
        return case.blame("mixed_samples", call, _TITLE, detail)

    def softmax(self, suspect: Suspect) -> Report | None:
        case, (call, given, made) = self._case, suspect
        axis, features = self._sample_axis(made), feature_axis(case, given)
        if axis is None or features == axis or not self._is_shared(given, but_for=features):
            return None
        in_logs = call.op.name in ("log_softmax", "sub")
        is_softmax = normalised_axes(case, made, in_logs=in_logs) == [axis]
        seen = case.summary(made)
        is_unit = seen is not None and abs(seen.norm**2 * self._count / seen.size - 1) < 1e-3
        if not (is_softmax or is_unit) or self._ranks(made, axis):
            return None
        if any(given in user.inputs for user in case.users(made)):  # it weights what it is made of
            return None
        detail = (
            f"{case.name(made)}{{at}} is normalised along axis {axis} of {made.shape}, where the "
            "samples lie, so each one's result depends on the others. Give it another axis."
        )
        if not is_softmax:
            return case.blame("mixed_samples", call, _TITLE, detail)
        return case.blame("softmax_axis", call, "The softmax is over the batch", detail)

    def table(self, suspect: Suspect) -> Report | None:
        if self._sample_axis(suspect.made) != 0:
            return None
        detail = (
            f"add{{at}} gives each of the {self._count} samples of {suspect.made.shape} its own "
            "row of a table, and all its positions the same one. Lay the rows along the positions."
        )
        title = "Positions are encoded along the batch"
        return self._case.blame("mixed_samples", suspect.call, title, detail)

    def _ranks(self, made: Value, axis: int) -> bool:
        """Whether the target too is a distribution over the samples."""
        queue = [made]
        for value in queue:
            for user in self._case.users(value):
                others = (x for x in user.tensors() if x.shape == made.shape and x is not value)
                for target, in_logs in itertools.product(others, (False, True)):
                    if axis in (normalised_axes(self._case, target, in_logs=in_logs) or ()):
                        return True
                queue += user.outputs[: user.op.elementwise and len(queue) < _NEAR]
        return False

    def sequence(self, suspect: Suspect) -> Report | None:
        case, (call, given, made) = self._case, suspect
        if self._sample_axis(made) is None or not self._is_handed_on(given):
            return None
        other = made.shape[0] if len(made.shape) == 4 else math.prod(made.shape[:2]) // self._count
        leading = self._spans(made)[: 1 if len(made.shape) == 4 else 2]
        if self._prediction.shape[1:] == (other,) and all(len(first) == 1 for first, _ in leading):
            return None  # it may have one prediction for each step of each sequence
        if _has_targets_by_step(case, call, self._count, other):
            return None  # the rows are the steps' losses, which are about to be weighted
        detail = (
            f"{doer(call)}{{at}} runs along the {self._count} samples as if they were one "
            "sequence, so one's prediction depends on the others' inputs. Check batch_first, or "
            "transpose its input."
        )
        return case.blame("mixed_samples", call, _TITLE, detail)


def _has_targets_by_step(case: Case, layer: Call, steps: int, sequences: int) -> bool:
    later = (step.call for step in case.steps if step.call.order > layer.order)
    comparisons = (c for c in later if _is_loss(c) or c.op.name in ("sub", "gather"))
    shapes = (x.shape for c in comparisons for x in c.tensors() if not x.requires_grad)
    return any(
        x[:1] == (steps * sequences,) or sorted(x[:2]) == sorted((steps, sequences)) for x in shapes
    )


def _is_one_sample(span: Span, shape: tuple[int, ...], count: int) -> bool:
    """Whether it is one in `count` along an axis, or along several that were merged."""
    if math.prod(n for n, at in zip(shape, span) if len(at) == 1) >= count:
        return True
    return any(
        len(at) * count <= n and (axis == 0 or at[-1] - at[0] < len(at))
        for axis, (n, at) in enumerate(zip(shape, span))
    )
