"""Comparing two passes: align them, measure each pair of tensors, and look for the origin."""

from __future__ import annotations

from collections.abc import Mapping

from adept.comparison import notes
from adept.comparison.aligning import Alignment
from adept.comparison.difference import Comparison, Twins
from adept.comparison.explaining import Explanation
from adept.comparison.gaps import Gap, epsilon, gap_of
from adept.comparison.judging import Tolerance
from adept.comparison.losses import with_tf32, worst_loss
from adept.comparison.sides import Side, computing
from adept.comparison.sweeping import Sweep
from adept.diagnosis.wording import counted
from adept.records.data import NotKeptError
from adept.records.findings import Evidence, Report, report
from adept.records.passes import Pass
from adept.records.rounding import may_be_tf32
from adept.records.tables import Value

_ROUNDING = 64  # times the dtype's, for gradients that no sweep has judged
_LEAST_IN_COMMON = 0.4  # of the calls


def compare_passes(
    first: Pass, second: Pass, labels: tuple[str, str], tolerance: Tolerance | None
) -> Comparison:
    a, b = Side(first, labels[0]), Side(second, labels[1])
    aligned = Alignment(a, b)
    value_gaps, gradient_gaps = _measure(aligned, False), _measure(aligned, True)
    for side in (a, b):
        if not all(side.data(root).has_numbers for root in side.record.roots):
            raise NotKeptError(f"Too little of {side.label} was kept. {side.record.advice}")
    forward = Sweep(aligned, value_gaps, tolerance)
    backward = None if forward.origin else Sweep(aligned, gradient_gaps, tolerance, forward)
    values = _twins(aligned, value_gaps, forward, False)
    gradients = _twins(aligned, gradient_gaps, backward, True)
    gradients = {x: each for x, each in gradients.items() if x in values or x not in value_gaps}
    parting = forward.origin or (backward and backward.origin)
    origin = Explanation(aligned, parting).report() if parting else None
    if origin is not None and (unrelated := _unrelated(aligned, forward)):
        return Comparison(record=second, labels=labels, values={}, gradients={}, origin=unrelated)
    remarks = [
        *notes.on_inputs(aligned, values),
        *notes.on_stretches(forward.bridged),
        *notes.on_missing_numbers(aligned, [*values.values(), *gradients.values()]),
        *(() if forward.origin else notes.on_gradients(aligned, gradients)),
    ]
    products = [
        x for x in second.calls if may_be_tf32(x) or may_be_tf32(aligned.partners.get(x, x))
    ]
    rounding = with_tf32(aligned.rounding, products, values)
    loss = None if origin or tolerance else worst_loss(second, values, gradients, rounding)
    if loss is not None and loss.is_serious:
        remarks.insert(0, f"Rounding does matter here: {loss.words}.")
    return Comparison(
        record=second,
        labels=labels,
        values=values,
        gradients=gradients,
        origin=origin,
        verdict=_verdict(labels, values, gradients, tolerance),
        notes=remarks,
    )


def _measure(aligned: Alignment, backward: bool) -> dict[Value, Gap]:
    a, b = aligned.a, aligned.b
    pairs = [(aligned.twins[y], y) for y in b.record.values if y in aligned.twins]
    if backward:  # of several views of one tensor, only the first has all of its gradient
        firsts = {x: y for x, y in pairs[::-1] if a.has_gradient(x)}
        pairs = list((firsts | {x: y for x, y in pairs[::-1] if b.has_gradient(y)}).items())
    gaps = ((y, gap_of(a.numbers(x, backward), b.numbers(y, backward))) for x, y in pairs)
    return {y: gap for y, gap in gaps if gap is not None}


def _twins(
    aligned: Alignment, gaps: Mapping[Value, Gap], sweep: Sweep | None, backward: bool
) -> dict[Value, Twins]:
    found = {}
    for value, gap in gaps.items():
        twin = aligned.twins[value]
        if sweep is not None and value in sweep.cleared:
            continue  # they only looked alike
        if sweep is not None and value in sweep.agreed:
            differs = False
        elif sweep is not None and sweep.origin is not None and value in sweep.traces:
            differs = gap.distance > 0
        else:
            differs = gap.relative > _ROUNDING * max(epsilon(value.dtype), epsilon(twin.dtype))
        pair = aligned.a.numbers(twin, backward), aligned.b.numbers(value, backward)
        found[value] = Twins(*pair, gap, differs)
    return found


def _unrelated(aligned: Alignment, forward: Sweep) -> Report | None:
    a, b = aligned.a, aligned.b
    ours, theirs = computing(a.record.calls), computing(b.record.calls)
    if any(call.outputs[0] in forward.agreed for call in theirs):
        return None
    alike = sum(
        call in aligned.partners
        and aligned.partners[call].outputs[0].shape[1:] == call.outputs[0].shape[1:]
        for call in theirs
    )
    has_same_ops = [x.op.name for x in ours] == [x.op.name for x in theirs]
    shares_weights = any(
        x.requires_grad and x in forward.agreed and _varies(b, x) for x in b.leaves
    )
    if has_same_ops or shares_weights or alike >= _LEAST_IN_COMMON * max(len(ours), len(theirs)):
        return None
    detail = (
        f"{a.label} has {counted(len(a.record.calls), 'op')} and {b.label} has "
        f"{len(b.record.calls):,}. Few of them line up, and none gives the same numbers."
    )
    evidence = Evidence("The passes have little in common", detail, is_error=True)
    return report("structure", evidence, cause="unrelated")


def _varies(side: Side, value: Value) -> bool:
    """Any two models have a bias of zeros."""
    array = side.array(value)
    return array is not None and array.size > 0 and (array.size == 1 or array.min() < array.max())


def _verdict(
    labels: tuple[str, str],
    values: Mapping[Value, Twins],
    gradients: Mapping[Value, Twins],
    tolerance: Tolerance | None,
) -> tuple[str, str]:
    gaps = [each.gap for each in (*values.values(), *gradients.values())]
    how = "up to rounding" if tolerance is None else "within the tolerance"
    how = how if any(gap.distance or gap.of_summaries for gap in gaps) else "exactly"
    counts = f"{counted(len(values), 'value')} and {counted(len(gradients), 'gradient')}"
    return "The passes are the same", f"{counts} of {labels[0]} and {labels[1]} agree {how}."
