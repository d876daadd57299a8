"""Choosing which of a pass's arrays a file holds whole, and summarising the others."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from adept.backend.base import Array, Shape
from adept.backend.devices import CPU, Device
from adept.records.data import Data, summary_of
from adept.records.file.edits import SMALLEST_EDITED, Editor
from adept.records.file.packing import Packer, in_memory_order
from adept.records.summary import Batch, Summary, block_shape, matrix_shape
from adept.records.tables import Call, Value

if TYPE_CHECKING:
    from adept.records.passes import Pass


class Whole(NamedTuple):
    shape: Shape
    array: int | None  # its row among the arrays
    axes: list[int] | None
    edit: int | None = None  # or else among the edits


class Numbers:
    """What the file has of each Data. Those that nobody kept are in neither mapping."""

    def __init__(self, record: Pass, packer: Packer, editor: Editor, max_bytes: float) -> None:
        self.whole: dict[Data, Whole] = {}
        self.summaries: dict[Data, Summary] = {}
        self.sums: dict[Value, dict[int, Data]] = {}  # by count, where parts are not all whole
        self.was_cut = self.had_gaps = False
        self._packer, self._editor, self._room = packer, editor, max_bytes
        datas = _by_priority(record)
        self._choose(datas)
        for value, arrivals in record.flow.arrivals.items():
            if len(arrivals) > 1 and any(each.gradient not in self.whole for each in arrivals):
                self.sums[value] = {len(arrivals): _total(record, value)}
        totals = (total for sums in self.sums.values() for total in sums.values())
        self._choose(total for total in dict.fromkeys(totals) if total not in datas)
        self._room = 0
        for value, sums in self.sums.items():
            partial = _partial_sums(record, value, self.whole)
            self._choose(partial.values())
            sums.update(partial)

    def _choose(self, datas: Iterable[Data]) -> None:
        batch, waiting = Batch(), []
        for data in datas:
            placed = data.placed()
            if placed is None:
                self.had_gaps = True
                if summary := summary_of(data):
                    self.summaries[data] = summary
                continue
            if whole := self._store(*placed, is_rebuilt=data.rebuild is not None):
                self.whole[data] = whole
            else:
                self.was_cut = True
                batch.add(*placed)
                waiting.append(data)
        self.summaries.update(zip(waiting, batch.summaries()))

    def _store(self, array: Array, device: Device, *, is_rebuilt: bool) -> Whole | None:
        """None if there is no room for it."""
        is_free = _is_its_own_thumbnail(array.shape)
        if is_rebuilt:  # its device may have no room for it for long
            array, device = device._backend.download(array), CPU
        stored, axes = in_memory_order(array)
        is_known = self._packer.has(stored)
        if is_rebuilt and not is_known and array.size >= SMALLEST_EDITED:
            found = self._editor.add(stored, math.inf if is_free else self._room)
            if found is None:
                return None
            edited, cost = found
            whole = Whole(array.shape, edited.array, axes, edited.edit)
        else:
            cost = 0 if is_known else array.nbytes
            if cost > self._room and not is_free:
                return None
            whole = Whole(array.shape, self._packer.add(stored, device), axes)
        self._room -= 0 if is_free else cost
        return whole


def _is_its_own_thumbnail(shape: Shape) -> bool:
    return 0 in shape or block_shape(matrix_shape(shape)) == (1, 1)


def _total(record: Pass, value: Value) -> Data:
    """The sum of a value's arrivals. Unless hooks changed it, its own step has it already."""
    flow, maker = record.flow, record.makers.get(value)
    if maker in flow.step_of and value not in flow.changes:
        upstream = flow.steps[flow.step_of[maker] - 1].upstream[maker.outputs.index(value)]
        if upstream is not None and upstream.is_whole:
            return upstream
    return flow.gradient_data(value, flow.expected(value))


def _partial_sums(record: Pass, value: Value, whole: Collection[Data]) -> dict[int, Data]:
    """Those that a reader could not add up."""
    flow = record.flow
    first = next(at for at, each in enumerate(flow.arrivals[value]) if each.gradient not in whole)
    counts = range(max(first + 1, 2), flow.expected(value))
    return {count: flow.gradient_data(value, count) for count in counts}


def _by_priority(record: Pass) -> Collection[Data]:
    """What findings point at, the most serious first; then the rest, the smallest first."""
    sizes = {data: math.prod(value.shape) for data, value in _everything(record)}
    pointed_at = [data for data in _evidence(record) if data in sizes]
    return dict.fromkeys([*pointed_at, *sorted(sizes, key=sizes.__getitem__)])


def _everything(record: Pass) -> Iterator[tuple[Data, Value]]:
    """Each with a value of its shape."""
    yield from ((value.data, value) for value in (*record.values, *record.makers))
    for call in record.calls:
        yield from _by_position(call, (call.seen or {}).items())
    for step in record.steps:
        yield from ((d, v) for d, v in zip(step.upstream, step.call.outputs) if d is not None)
        yield from _by_position(step.call, step.saved.items())
    for value, arrivals in record.flow.arrivals.items():
        yield from ((arrival.gradient, value) for arrival in arrivals)
        yield from ((data, value) for data in value.prior or () if data is not None)
        for change in record.flow.changes.get(value, ()):
            yield from ((change.before, value), (change.after, value))


def _by_position(call: Call, datas: Iterable[tuple[int, Data]]) -> Iterator[tuple[Data, Value]]:
    operands = (*call.inputs, *call.outputs)
    return ((data, operands[at]) for at, data in datas)


def _evidence(record: Pass) -> Iterator[Data | None]:
    """Each finding's culprit and step come before the other values that any of them marks."""
    flow = record.flow
    marked: list[Value] = []
    for _, evidence in record.findings or ():
        yield from (value.data for value in evidence.values[:1])
        marked += evidence.values
        if evidence.step:
            step = flow.steps[evidence.step - 1]
            yield from (sent.gradient for sent in step.sent)
            yield from (value.data for value in step.call.tensors())
            yield from (*step.upstream, *step.saved.values())
    for value in marked:
        yield value.data
        yield from (arrival.gradient for arrival in flow.arrivals.get(value, ()))
