"""Gradients that leave float16's range. bfloat16 has that of float32, so it needs no such rule."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

from adept.backend.base import Array, ArrayModule
from adept.backend.dtypes import float16
from adept.diagnosis.case import Case, oldest_first, size
from adept.diagnosis.examples import REMEDIES
from adept.diagnosis.magnitudes import blown_up_remedy
from adept.diagnosis.origins import ForwardValues, is_non_finite
from adept.diagnosis.wording import counted, located, number
from adept.records.findings import Report
from adept.records.measure import Placed, norms
from adept.records.ops import LOSS_SCALE, Role
from adept.records.tables import Arrival, Call, StepRecord, Value

_SMALLEST = 2.0**-24  # all of float16's tiny numbers are multiples of it
_ROOMY_NORM = 2.0**12
_LEAST_LOST, _LEAST_LOST_IF_SCALED, _AMPLE_SCALE = 0.3, 0.9, 1024
_MOST_RERUNS = 32


def _has_float16(case: Case) -> bool:
    return float16.numpy in {value.dtype for value in case.arrivals}


def _is_half(call: Call, value: Value) -> bool:
    """Whether the call works out the value's gradient in float16. PyTorch hides its casts."""
    gives_half = call.outputs[0].dtype == float16.numpy and not call.op.is_a(Role.CAST)
    return bool(gives_half or value.dtype == float16.numpy)


def _scaling(case: Case) -> tuple[Call, float] | None:
    """Where a GradScaler multiplies the loss, and by what."""
    for step in case.steps:
        for x in step.call.tensors() if step.call.op.name == "mul" else ():
            if not x.shape and _name(case, x) == LOSS_SCALE and (seen := case.summary(x)):
                return step.call, seen.item
    return None


def _times(xp: ArrayModule, array: Array, factor: float) -> Array:
    return (array.astype("float64") * factor).astype(array.dtype)


def _rerun(case: Case, step: StepRecord, sent: Arrival, factor: float) -> Placed | None:
    """What the step would send if its own gradient were so many times as large."""
    came, evaluator = step.upstream[0], case.record.evaluator
    upstream = None if came is None else came.placed()
    if upstream is None or evaluator is None or any(step.upstream[1:]):
        return None
    scaled = upstream[1]._backend.run(_times, upstream[0], factor), upstream[1]
    is_cast = step.call.op.is_a(Role.CAST)
    return scaled if is_cast else evaluator.vjp(step.call, sent.position, scaled)


def name_overflows(case: Case, non_finite: list[Report]) -> list[Report]:
    """Put down to float16 those findings that a smaller loss would cure.

    Under a GradScaler they are none: it raises its scale until they come, and skips that step.
    """
    if not non_finite or not _has_float16(case):
        return non_finite
    scaling, found = _scaling(case), []
    for each in non_finite:
        step = case.steps[each.evidence.step - 1] if each.evidence.step else None
        value = _overflowed(case, each, step, is_scaled=scaling is not None) if step else None
        if step is None or (value is None and (scaling is None or step.call is not scaling[0])):
            found.append(each)
        elif scaling is None and value is not None:
            found.append(_describe_overflow(case, each, value))
    return found


def _overflowed(case: Case, found: Report, step: StepRecord, *, is_scaled: bool) -> Value | None:
    """The value whose gradient was merely too large, if that is what was found."""
    if found.finding.kind != "non_finite_grad":
        return None
    if found.finding.op is None:  # in a sum, unless a hook or the seed brought it
        value = found.evidence.values[0]
        is_sum = value not in case.record.flow.changes and value not in case.record.roots
        return value if is_sum and value.dtype.name == "float16" else None
    call = step.call
    sent = next((x for x in step.sent if is_non_finite(case.sent_norm(step, x))), None)
    may_hide_half = is_scaled and not call.op.elementwise  # as PyTorch's GRU does
    if sent is None or not (may_hide_half or _is_half(call, call.inputs[sent.position])):
        return None
    operands, values = (*call.inputs, *call.outputs), ForwardValues(case)
    if any(type(operands[at]) is Value and values.is_bad(operands[at]) for at in step.saved):
        return None
    if call.op.is_a(Role.CUSTOM):
        is_curable = case.sent_norm(step, sent) == math.inf
    elif for_zeros := _rerun(case, step, sent, 0):
        is_curable = math.isfinite(norms([for_zeros])[0])  # an infinite slope makes NaN of them
    else:
        is_curable = call.op.name not in REMEDIES or call.op.is_a(Role.SOFTMAX)
    overflowed: Value = call.inputs[sent.position]
    return overflowed if is_curable else None


def _describe_overflow(case: Case, found: Report, value: Value) -> Report:
    finding = found.finding
    remedy = blown_up_remedy(case) or (
        "scale the loss down, as by taking a mean or with a GradScaler, or use a wider dtype or "
        "bfloat16"
    )
    where = f"{finding.op}{located(finding.source)}" if finding.op else "a sum of gradients"
    evidence = found.evidence._replace(
        title="A gradient overflows float16",
        detail=f"that of {_name(case, value)} passes 65,504 in {where}, and becomes inf. "
        f"It reaches {_reached(finding.names or ())}; {remedy}.",
    )
    message = f"{evidence.title}: {evidence.detail}"
    return Report(dataclasses.replace(finding, cause="half_overflow", message=message), evidence)


def _name(case: Case, value: Value) -> str:
    """What autocast made has no name of its own, so it goes by what it was made from."""
    call = case.maker(value)
    return case.name(call.inputs[0] if call and call.op.is_a(Role.CAST) else value)


def _reached(names: tuple[str, ...]) -> str:
    return f"the gradient of {names[0]}" if len(names) == 1 else counted(len(names), "parameter")


def find_underflows(case: Case) -> list[Report]:
    """Norms show where it may happen. Only if a leaf would suffer is that step run again."""

    def is_tiny(step: StepRecord, sent: Arrival) -> bool:
        value, norm = step.call.inputs[sent.position], sent.gradient.norm
        if norm is None or norm > 2 * _SMALLEST * math.sqrt(size(value)):
            return False
        return step.kept and case.upstream_norm(step) > 0 and _is_half(step.call, value)

    if not _has_float16(case) or not _starved(case, is_tiny):
        return []
    scale = (_scaling(case) or (None, 1.0))[1]
    least = _LEAST_LOST if scale < _AMPLE_SCALE else _LEAST_LOST_IF_SCALED
    measured: dict[tuple[Call, int], tuple[float, float]] = {}

    def is_lost(step: StepRecord, sent: Arrival) -> bool:
        if not is_tiny(step, sent) or len(measured) == _MOST_RERUNS:
            return False
        lost, _ = measured[step.call, sent.position] = _loss_at(case, step, sent)
        return lost >= least

    starved = _starved(case, is_lost)
    if not starved:
        return []
    call, position = min(starved.values(), key=lambda cause: case.step_of[cause[0]])
    (lost, usual), leaves = measured[call, position], oldest_first(starved)
    remedy = "Scale the loss up with a GradScaler, or use bfloat16."
    if scale > 1:
        remedy = f"A loss scale of {scale:,g} is not enough, so raise it or use bfloat16."
    harm = "all become 0" if lost == 1 else f"are off by {lost:.0%}"
    detail = (
        f"{call.op.name}{{at}} sends {_name(case, call.inputs[position])} a gradient whose "
        f"elements are about {number(usual)}. float16 has nothing between 0 and 6e-08, so they "
        f"{harm}. That reaches {_reached(tuple(case.names(leaves)))}. {remedy}"
    )
    return [case.blame("half_underflow", call, "A gradient underflows float16", detail, leaves)]


def _starved(
    case: Case, is_lost: Callable[[StepRecord, Arrival], bool]
) -> dict[Value, tuple[Call, int]]:
    """The leaves that get no gradient but what has passed through a lost one, and where it was.

    So the early steps of a recurrence do not count. Nor does a bias alone, as it may drop out.
    """
    fed = set(case.record.roots)
    causes: dict[Value, tuple[Call, int]] = {}
    for step in case.steps:
        call = step.call
        is_fed = not fed.isdisjoint(call.outputs)
        cause = next(filter(None, map(causes.get, call.outputs)), None)
        for sent in step.sent:
            value = call.inputs[sent.position]
            if not is_fed:
                causes.update({value: cause} if cause else {})
            elif value not in fed and is_lost(step, sent):
                causes[value] = call, sent.position
            elif case.sent_norm(step, sent) or not step.kept:
                fed.add(value)
    starved = {leaf: causes[leaf] for leaf in case.leaves if leaf in causes and leaf not in fed}
    weights = [leaf for leaf in case.leaves if len(leaf.shape) > 1]
    return starved if not weights or any(each in starved for each in weights) else {}


def _loss_at(case: Case, step: StepRecord, sent: Arrival) -> tuple[float, float]:
    """The share of the gradient's norm by which it is off, and its elements' true size."""
    factor = 2.0 ** max(round(math.log2(_ROOMY_NORM / case.upstream_norm(step))), 0)
    true, found = _rerun(case, step, sent, factor), sent.gradient.placed()
    if true is None or found is None or (true[0].shape, true[1]) != (found[0].shape, found[1]):
        return 0.0, 0.0
    backend = found[1]._backend
    exact = backend.run(lambda xp: true[0].astype("float64") / factor)
    error = backend.run(lambda xp: exact - found[0].astype("float64"))
    whole, off = norms([(exact, found[1]), (error, found[1])]).tolist()
    return (off / whole, whole / math.sqrt(exact.size)) if 0 < whole < math.inf else (0.0, 0.0)
