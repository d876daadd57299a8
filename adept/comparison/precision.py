"""A pass against itself, run again in another dtype."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from adept.backend.base import HostArray
from adept.comparison.difference import Comparison, Twins, reading
from adept.comparison.gaps import between, epsilon, on_host
from adept.comparison.losses import Loss, with_tf32, worst_loss
from adept.comparison.replay import Replay
from adept.comparison.sides import Side
from adept.comparison.wording import example, name_of, sentence, source
from adept.diagnosis.wording import listed
from adept.records.data import Data, NotKeptError
from adept.records.findings import Evidence, Report, report
from adept.records.passes import Pass
from adept.records.rounding import may_be_tf32
from adept.records.tables import Value

_ADDS = frozenset({"add", "sub", "sum", "mean", "cumsum", "matmul", "mm", "dot", "linear", "diff"})
_ROUNDING = 64  # times the dtype's; a larger gap is coloured


class _Rerun:
    """What cannot be run again keeps its recorded numbers, and is listed in `fixed`."""

    def __init__(self, side: Side, dtype: np.dtype[Any]) -> None:
        self._side, self._replay = side, Replay(side.record, dtype, self._value)
        self.values = self._replay.results
        self.gradients: dict[Value, HostArray] = {}
        self.fixed: dict[str, None] = {}
        record = side.record
        for value in side.leaves:
            if (array := side.array(value)) is not None:
                self.values[value] = self._replay.cast(array, value.dtype)
        for call in record.calls:
            if not self._replay.forward(call):
                self.fixed[call.op.name] = None
                for value in call.results:
                    self.values[value] = self._recorded(side.data(value), value)
        for root, seed in zip(record.roots, record.seeds):
            self._add(root, self._recorded(seed, root))
        for step in record.steps:
            upstream = [self._total(value) for value in step.call.results]
            for sent in step.sent:
                value = step.call.inputs[sent.position]
                share = self._replay.share(step.call, sent.position, upstream)
                if share is None:
                    self.fixed[step.call.op.name] = None
                self._add(value, self._recorded(sent.gradient, value) if share is None else share)
            self._replay.forget(step.call)
        for value in side.leaves:
            self._total(value)

    def _value(self, value: Value) -> HostArray | None:
        return self.values.get(value)

    def _recorded(self, data: Data, value: Value) -> HostArray:
        array, record = on_host(data), self._side.record
        if array is None:
            raise NotKeptError(
                f"The pass cannot be run again, as {record.title(value)} was not kept whole, nor "
                f"all that it comes from. {record.advice}"
            )
        return self._replay.cast(array, value.dtype)

    def _add(self, value: Value, share: HostArray) -> None:
        with np.errstate(all="ignore"):
            total = self.gradients[value] + share if value in self.gradients else share
        self.gradients[value] = np.asarray(total)

    def _total(self, value: Value) -> HostArray | None:
        for change in self._side.flow.changes.get(value, ()):
            self.fixed[f"the hook {change.by}"] = None
            self.gradients[value] = self._recorded(change.after, value)
        return self.gradients.get(value)


def compare_with_rerun(record: Pass, dtype: np.dtype[Any]) -> Comparison:
    side = Side(record, "")
    own = max((value.dtype for value in record.values), key=epsilon)
    if not epsilon(own):
        raise ValueError("This pass has no floating-point tensor, so it has no precision to lose.")
    is_mixed = any(value.dtype != own and epsilon(value.dtype) for value in record.values)
    labels = (dtype.name, "mixed precision") if is_mixed else _labels(dtype, own)
    again, rounding = _Rerun(side, dtype), max(epsilon(own), epsilon(dtype))
    values = _twins(side, again.values, False, rounding)
    if (coarser := with_tf32(rounding, filter(may_be_tf32, record.calls), values)) > rounding:
        rounding, values = coarser, _twins(side, again.values, False, coarser)
    gradients = _twins(side, again.gradients, True, rounding)
    loss = worst_loss(record, values, gradients, rounding)
    origin, root = None, record.roots[0]
    if root not in values:
        raise NotKeptError(f"{name_of(record, root)} was not kept whole. {record.advice}")
    detail = (
        f"{name_of(record, root)} is within {reading(values[root].gap)} of itself in {dtype.name}."
    )
    if not values[root].gap.distance:
        detail = f"{name_of(record, root)} is exactly the same in {dtype.name}."
    if loss is not None and loss.is_serious:
        twins = (gradients if loss.backward else values)[loss.value]
        origin = _report(record, loss, twins, _labels(dtype, loss.value.dtype), values)
    elif loss is not None:
        detail += f" The most that an op loses: {loss.words}."
    fixed = listed(list(again.fixed))
    return Comparison(
        record=record,
        labels=labels,
        values=values,
        gradients=gradients,
        origin=origin,
        verdict=("No op loses much precision", detail),
        notes=[f"The recorded numbers stand in for {fixed}, which cannot be run again."]
        * bool(fixed),
    )


def _labels(again: np.dtype[Any], own: np.dtype[Any]) -> tuple[str, str]:
    return again.name + " again" * (own == again), own.name


def _twins(
    side: Side, arrays: Mapping[Value, HostArray], backward: bool, rounding: float
) -> dict[Value, Twins]:
    found = {}
    for value in side.record.values:
        data = side.numbers(value, backward)
        if value in arrays and (recorded := on_host(data)) is not None:
            gap = between(arrays[value], recorded)
            found[value] = Twins(
                Data(arrays[value]), data, gap, gap.relative > _ROUNDING * rounding
            )
    return found


def _report(
    record: Pass, loss: Loss, twins: Twins, labels: tuple[str, str], values: Mapping[Value, Twins]
) -> Report:
    call, name = loss.call, record.title(loss.value)
    arrays = [x for x in map(on_host, twins[:2]) if x is not None]
    numbers, index = example(name_of(record, loss.value), arrays, labels, loss.backward)
    largest = max((values[x].gap.norm for x in call.tensors() if x in values), default=0.0)
    cause, why = "precision", ""
    if loss.after.distance == math.inf:
        cause = "overflow"
    elif not all(each.any() for each in arrays) and call.op.name not in _ADDS:
        cause, why = "underflow", " All of it rounds to 0."
    elif call.op.name in _ADDS and not loss.backward and largest > 10 * loss.after.norm:
        cause, why = "cancellation", " Its terms nearly cancel, and leave mostly their rounding."
    evidence = Evidence(
        "An op overflows" if cause == "overflow" else "An op loses precision",
        f"{sentence(loss.words)}{why} {sentence(numbers)}",
        record.flow.step_of.get(call),
        [loss.value],
        True,
    )
    kind = "gradient" if loss.backward else "value"
    return report(
        kind, evidence, cause=cause, op=call.op.name, source=source(call), names=[name], index=index
    )
