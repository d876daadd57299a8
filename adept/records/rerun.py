"""The pass that the same calls would have made from other inputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from adept.backend.base import Array, HostArray, broadcast_axes
from adept.backend.dtypes import is_floating, limits_of
from adept.records.data import Data
from adept.records.ops import Role
from adept.records.passes import Names, Pass
from adept.records.rounding import TF32_EPS, may_be_tf32
from adept.records.sources import source_of
from adept.records.tables import Call, Read, StepRecord, Value

MOST_CALLS, MOST_ELEMENTS = 300, 1_000_000

Inputs = Mapping[Value, HostArray]


class CannotRerun(ValueError):
    """The numbers would not be those of the program."""


def obstacle(record: Pass) -> str | None:
    """Why no input of a pass can be changed, if none can."""
    if (
        len(record.calls) > MOST_CALLS
        or sum(math.prod(v.shape) for v in record.values) > MOST_ELEMENTS
    ):
        return f"It has more than {MOST_CALLS} ops or {MOST_ELEMENTS:,} numbers."
    if record.failure is not None or not record.steps:
        return "It has no backward pass that ran to its end."
    if record.reads is None or record.evaluator is None:
        return "Only a recording tells which branches the program took, and this pass has none."
    if record.changes:
        return f"The hook {record.changes[0].by} changes a gradient, and cannot be run again."
    if record.pass_titles:
        return "It goes through an earlier derivative, whose branches are not recorded."
    for call in record.calls:
        if call.op.is_a(Role.CUSTOM) or not record.evaluator.can_run(call):
            return f"{call.op.name} is not built in, and cannot be run again."
    results = (value for call in record.calls for value in (*call.tensors(), *call.results))
    if not all(value.data.is_whole for value in results):
        return "Some of its values were not kept whole."
    if (written := _written_unseen(record, record.reads)) is not None:
        return f"{record.title(written)} is written to between its uses, with no gradient recorded."
    return None


def _written_unseen(record: Pass, reads: Iterable[Read]) -> Value | None:
    """Such a write to a leaf leaves two starting points for one tensor."""
    starts: dict[object, Value] = {}
    for value in (each for call in record.calls for each in call.tensors()):
        if value not in record.makers and starts.setdefault(value.key, value) is not value:
            return value
    return next((read.value for read in reads if read.how == "overwritten"), None)


def on_host(data: Data) -> HostArray:
    placed = data.placed()
    if placed is None:
        raise CannotRerun("Some of its values were not kept whole.")
    return np.asarray(placed[1]._backend.download(placed[0]))


class Rerun:
    """Only the calls that depend on a changed input run again, so random draws stay the same."""

    def __init__(self, record: Pass, inputs: Inputs) -> None:
        assert record.evaluator is not None and record.reads is not None
        self._record, self._evaluator = record, record.evaluator
        self._new = {value: _like(value.data, array) for value, array in inputs.items()}
        self._seen: dict[Call, dict[int, Data]] = {}
        # In the order that they ran, so that a branch is noticed before the ops in it fail.
        reads = sorted(record.reads, key=lambda read: read.calls[-1].order if read.calls else -1)
        self._run(sorted({*record.calls, *(c for r in reads for c in r.calls)}, key=_order), reads)

    def value(self, value: Value) -> HostArray:
        return on_host(self._new.get(value, value.data))

    def _run(self, calls: Iterable[Call], reads: list[Read]) -> None:
        waiting: dict[Value, list[Read]] = {}
        for read in reads:
            waiting.setdefault(read.value, []).append(read)
        self._check(
            read for value in self._new for read in waiting.get(value, ()) if not read.calls
        )
        for call in calls:
            if any(value in self._new for value in call.tensors()):
                self._forward(call)
                self._check(read for value in call.results for read in waiting.get(value, ()))

    def _check(self, reads: Iterable[Read]) -> None:
        for value, how, site, _ in reads:
            before, after = on_host(value.data), self.value(value)
            if how == "bool":
                before, after = before.astype(bool), after.astype(bool)
            if not np.array_equal(before, after, equal_nan=True):
                what = {
                    "bool": "The program would take another branch at",
                    "max_norm": "That would change what max_norm rewrites before",
                    "unseen": "That would change a tensor that is made outside this graph, at",
                    "copied": "That would change what is written, with no gradient recorded, at",
                }.get(how, "That would change a number that the program takes into Python, at")
                source = source_of(site)
                raise CannotRerun(f"{what} {source}: {source.text}".removesuffix(": "))

    def _forward(self, call: Call) -> None:
        operands, seen = list(call.inputs), self._seen.setdefault(call, {})
        for at, value in enumerate(call.inputs):
            if type(value) is Value:
                # A copy, in the dtype that the op was given.
                seen[at] = _like(call.operand(at), self.value(value))
                operands[at] = seen[at].placed()
        is_random = call.op.is_a(Role.SAMPLE)
        with np.errstate(all="ignore"):
            results = None if is_random else self._evaluator.forward(call, operands)
        if results is None or any(a.shape != v.shape for (a, _), v in zip(results, call.outputs)):
            raise CannotRerun(
                f"{call.op.name} at {source_of(call.site)} would fail, draw other random numbers "
                "or give another shape."
            )
        for value, (array, device) in zip(call.outputs, results):
            self._new[value] = Data(device._backend.run(_cast, array, value.dtype), device)

    def whole_pass(self) -> Pass:
        """With the same steps. It has no findings, as those were about other numbers."""
        record = self._record
        outputs = (value for call in record.calls for value in call.outputs)
        values = {
            value: dataclasses.replace(value, data=self._new.get(value, value.data), prior=None)
            for value in (*record.values, *outputs)
        }
        calls = {
            call: dataclasses.replace(
                call,
                inputs=[values[x] if type(x) is Value else x for x in call.inputs],
                outputs=[values[value] for value in call.outputs],
                seen=self._seen.get(call, call.seen),
            )
            for call in record.calls
        }
        roots = [values[root] for root in record.roots]
        totals: dict[Value, HostArray] = {}
        for root, seed in zip(roots, record.seeds):
            totals[root] = totals.get(root, 0) + on_host(seed)
        return dataclasses.replace(
            record,
            calls=list(calls.values()),
            values=[values[value] for value in record.values],
            roots=roots,
            names=_SameNames(record.names, {new: old for old, new in values.items()}),
            steps=[self._back(step, calls[step.call], totals) for step in record.steps],
            reads=None,
            facts=None,
            findings=[],
        )

    def _back(self, step: StepRecord, call: Call, totals: dict[Value, HostArray]) -> StepRecord:
        upstream = [
            came and _like(came, totals[value]) for came, value in zip(step.upstream, call.outputs)
        ]
        arrivals = []
        for sent in step.sent:
            value = call.inputs[sent.position]
            with np.errstate(all="ignore"):
                share = sum(self._share(call, sent.position, *each) for each in enumerate(upstream))
                share = np.sum(share, broadcast_axes(value.shape, np.shape(share)))
                share = np.reshape(share, value.shape).astype(value.dtype)
                totals[value] = totals.get(value, 0) + share
            arrivals.append(sent._replace(gradient=_like(value.data, share), call=call))
        return dataclasses.replace(step, call=call, upstream=upstream, sent=arrivals)

    def _share(self, call: Call, position: int, result: int, came: Data | None) -> HostArray | int:
        if came is None:
            return 0
        share = self._evaluator.vjp(call, position, came.placed(), result)
        if share is None and len(call.results) == 1:
            raise CannotRerun(f"The derivative of {call.op.name} cannot be run again.")
        return 0 if share is None else on_host(Data(*share))


def check_rerun(record: Pass, inputs: Iterable[Value]) -> None:
    """Run from the inputs as they are, which must give the numbers that were recorded."""
    again = Rerun(record, {value: on_host(value.data) for value in inputs}).whole_pass()
    least = TF32_EPS if any(map(may_be_tf32, record.calls)) else 0
    for before, after in zip(record.steps, again.steps):
        pairs = [(a.data, b.data) for a, b in zip(before.call.results, after.call.results)]
        pairs += [(a.gradient, b.gradient) for a, b in zip(before.sent, after.sent)]
        for recorded, found in ((on_host(a), on_host(b)) for a, b in pairs):
            eps = max(limits_of(found.dtype).eps, least) if is_floating(found.dtype) else 0
            peak = np.abs(recorded[np.isfinite(recorded)], dtype=float).max(initial=1e-3)
            if not np.allclose(recorded, found, 0, eps**0.5 * peak, equal_nan=True):
                raise CannotRerun(f"{before.call.op.name} gives other numbers when run again.")


def _cast(xp: object, array: Array, dtype: np.dtype[Any]) -> Array:
    return array.astype(dtype)


def _order(call: Call) -> int:
    return call.order


def _like(data: Data, array: HostArray) -> Data:
    """A copy of `array`, in the dtype and on the device of `data`."""
    placed = data.placed()
    if placed is None:
        raise CannotRerun("Some of its values were not kept whole.")
    return Data(placed[1]._backend.upload(np.array(array, placed[0].dtype)), placed[1])


@dataclasses.dataclass
class _SameNames:
    names: Names
    originals: Mapping[Value, Value]

    def name(self, value: Value) -> str:
        return self.names.name(self.originals.get(value, value))

    def statement(self, value: Value) -> str:
        return self.names.statement(self.originals.get(value, value))
