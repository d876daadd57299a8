"""Replacing a log's large arrays by summaries, which stay on their device until someone looks."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import CPU, Device
from adept.capturing.logs.as_edits import as_edit
from adept.capturing.logs.entries import LoggedOp, LoggedPass, Replace
from adept.capturing.logs.ledger import LEAST_FOR_FIGURES, LEAST_SUMMARISED, Allocation, resident
from adept.capturing.logs.partial_sums import PartialSums
from adept.graph.node import Call
from adept.graph.saving import is_parameter
from adept.graph.values import NOT_KEPT, Deferred, Held, Value
from adept.records.clues import Clues, note_clues
from adept.records.figures import FIGURES, as_floats, figures_by_row
from adept.records.measure import Placed, download_together
from adept.records.running import RunningSummary, walk
from adept.records.summary import Summary, read, reduce
from adept.tensors.memory.storage import Past, PastView

_MOST_PADDING = 64  # a slice's gradient is not filled up with more zeros than this per element
_THINNED_AT_ONCE = 1 << 16  # elements, which stay in the cache
_MOST_VERSIONS = 4  # of one edited array; with more, a loop over its rows would be quadratic


class Summarised(Deferred):
    """What is left of an array."""

    def __init__(
        self, shape: Shape, dtype: np.dtype[Any], device: Device, vector: Array, clues: Clues
    ) -> None:
        self.shape, self.dtype, self.device = shape, dtype, device
        self._vector, self._clues = vector, clues
        self._how = "kept"
        self.source: weakref.ref[Array] | None = None
        self.footprint: list[tuple[Device, tuple[int, int, int]]] = []

    @staticmethod
    def of(array: Array, device: Device, op: str) -> Summarised:
        made = Summarised(
            array.shape, array.dtype, device, *device._backend.run(_reduce, array, op)
        )
        made.source, made.footprint = weakref.ref(array), _measured([(array, device)])
        return made

    @staticmethod
    def of_running(running: RunningSummary, shape: Shape) -> Summarised:
        vector = running.reduced()
        clues: Clues = {"non-finite": running.first_of_each()} if vector[6:8].any() else {}
        return Summarised(shape, running.flat.dtype, CPU, vector, clues)

    @staticmethod
    def figures_of(arrays: Sequence[Array], device: Device, ops: Sequence[str]) -> list[Summarised]:
        """With no thumbnails, for arrays of one size and dtype. Together they take few steps."""
        made = []
        for array, reduced in zip(arrays, device._backend.run(_reduce_alike, arrays, ops)):
            made.append(Summarised(array.shape, array.dtype, device, *reduced))
            made[-1].footprint = _measured([(array, device)])
        return made

    def without_thumbnail(self) -> Summarised:
        if self._vector.size == FIGURES:
            return self
        twin, backend = copy.copy(self), self.device._backend
        twin._vector = backend.copy(backend.run(lambda xp: self._vector[:FIGURES]))
        return twin

    @property
    def how(self) -> str:
        return self._how

    @property
    def has_source(self) -> bool:
        return self.source is not None and self.source() is not None

    def in_place_of(self, held: Deferred) -> Summarised:
        """The same numbers, as a node had saved them."""
        twin = copy.copy(self)
        twin._how, twin.source, twin.footprint = held.how, None, _measured(held.resident())
        return twin

    def fetch(self) -> None:
        return None

    def resident(self) -> list[Placed]:
        return [(array, self.device) for array in (self._vector, *self._clues.values())]


def _measured(arrays: Sequence[Placed]) -> list[tuple[Device, tuple[int, int, int]]]:
    return [(on, (*on._backend.allocation(array), array.nbytes)) for array, on in arrays]


def _reduce(xp: ArrayModule, array: Array, op: str) -> tuple[Array, dict[str | int, Array]]:
    vector = reduce(xp, array)
    is_finite = isinstance(vector, np.ndarray) and not vector[6:8].any()
    return vector, note_clues(xp, array, op, is_finite)


def _reduce_alike(
    xp: ArrayModule, arrays: Sequence[Array], ops: Sequence[str]
) -> list[tuple[Array, dict[str | int, Array]]]:
    table = figures_by_row(xp, as_floats(xp.stack([array.ravel() for array in arrays])))
    are_finite = isinstance(table, np.ndarray) and not table[:, 6:8].any()
    return [
        (table[at], note_clues(xp, array, op, are_finite))
        for at, (array, op) in enumerate(zip(arrays, ops))
    ]


def _figures_now(array: Array, device: Device, op: str) -> Held:
    return Summarised.figures_of([array], device, [op])[0]


def fetch_summaries(all_held: Sequence[Summarised]) -> list[tuple[Summary, Clues]]:
    """With one copy from each device."""
    hosts = iter(download_together([placed for held in all_held for placed in held.resident()]))
    return [
        (read(held.shape, held.dtype, next(hosts)), {key: next(hosts) for key in held._clues})
        for held in all_held
    ]


_of_packed = weakref.WeakValueDictionary[int, Summarised]()  # by the id of the array


def summarise_packed(
    call: Call, held: Sequence[Held], packed: list[Held], tensors: Sequence[Any]
) -> None:
    """Keep something of what a packer took away. Holding it all would undo the saving."""
    for at, (value, tensor) in enumerate(zip((*call.inputs, *call.outputs), tensors)):
        is_users = isinstance(packed[at], Deferred) and packed[at].calls is not None
        if type(value) is not Value or not (is_users or packed[at] is NOT_KEPT):
            continue
        spare = held[at]
        if isinstance(spare, Deferred):
            continue
        if spare.nbytes < LEAST_SUMMARISED:
            spare = value.device._backend.copy(spare)  # it may be a view of something large
        elif not is_parameter(tensor):
            op = call.op.name if at >= len(call.inputs) else ""
            spare = _summary_now(spare, value.device, op)
        if is_users:
            packed[at].spare = spare
        else:
            packed[at] = spare


def _summary_now(array: Array, device: Device, op: str) -> Held:
    known = _of_packed.get(id(array))
    if known is None or known.source is None or known.source() is not array:
        try:
            known = _of_packed[id(array)] = Summarised.of(array, device, op)
        except MemoryError:
            return NOT_KEPT
    return known


def summarise_edited(all_held: Collection[Deferred]) -> dict[Deferred, Held]:
    """The versions of tensors that a loop writes to, and the gradients of thin slices.

    That is done on the host, where it costs each only as much as it differs from the last.
    """
    known: dict[Any, Any] = {}
    edits = {held: edited for held in all_held if (edited := as_edit(held, known))}
    done: dict[Deferred, Held] = {
        held: Summarised.of_running(running, edits[held].shape).in_place_of(held)
        for held, running in walk(edits)
    }
    rest = [held for held in all_held if held not in done]
    # Each of those views of a part of a version costs a whole version.
    too_many = set([held for held in rest if type(held) is PastView][_MOST_PADDING:])
    for held in (held for held in rest if held not in too_many):
        device = held.resident()[0][1]
        done[held] = Summarised.of(held.fetch(), device, "").in_place_of(held)
    return done


class _Thinner:
    """Works out what to hold instead, with figures only. Like arrays wait for one another."""

    def __init__(self) -> None:
        self.done: dict[int, tuple[Held, Held]] = {}  # what is held keeps its id taken
        self._waiting: dict[tuple[Device, int, Any], list[tuple[Held, Array, str]]] = {}

    def add(self, held: Held, source: Held, device: Device, op: str) -> None:
        """`source` is its array or its summary, or None if neither is left."""
        if source is None:
            self.done[id(held)] = held, NOT_KEPT
        elif type(source) is Summarised:
            self._put(held, source, source.without_thumbnail())
        elif source.nbytes < LEAST_FOR_FIGURES:  # a small view of something larger
            self.done[id(held)] = held, device._backend.copy(source)
        else:
            kind = device, source.size, source.dtype
            self._waiting.setdefault(kind, []).append((held, source, op))
            if len(self._waiting[kind]) * source.size >= _THINNED_AT_ONCE:
                self._reduce(kind)

    def finish(self) -> None:
        for kind in list(self._waiting):
            self._reduce(kind)

    def _reduce(self, kind: tuple[Device, int, Any]) -> None:
        all_held, arrays, ops = zip(*self._waiting.pop(kind))
        for each in zip(all_held, arrays, Summarised.figures_of(arrays, kind[0], ops)):
            self._put(*each)

    def _put(self, held: Held, source: Held, thinned: Summarised) -> None:
        self.done[id(held)] = held, thinned if held is source else thinned.in_place_of(held)


def _op_of(value: Value, producers: Mapping[Value, LoggedOp]) -> str:
    return producers[value].call.op.name if value in producers else ""


class Summariser:
    """Summarises each array once, however many records come to hold it."""

    def __init__(self) -> None:
        self._by_source = weakref.WeakValueDictionary[int, Summarised]()
        self._by_allocation = weakref.WeakValueDictionary[Allocation, Summarised]()
        self._rebuilds: dict[int, int] = {}  # by the id of a live array
        self._looped: Shape | None = None  # of the last with too many; a loop moves on to copies
        self._sums = weakref.WeakKeyDictionary[LoggedPass, PartialSums]()
        self._finished = weakref.WeakSet[LoggedPass]()

    def add_up(
        self, backward: LoggedPass, positions: Sequence[int], replace: Replace, is_thinning: bool
    ) -> bool:
        """Summarise the sums that need a share which these steps are to lose, if there are any."""
        steps = (backward.steps[at] for at in positions)
        shares = ((step.call.inputs[at], held) for step in steps for at, held, _ in step.sent)
        values = [value for value, held in shares if replace(held, value) is not held]
        before = len(backward.partial_sums)
        if values:
            if backward not in self._sums:
                self._sums[backward] = PartialSums(_summary_now, Summarised.of_running)
            if is_thinning:
                self._sums[backward].thin_by(_figures_now)
            self._sums[backward].advance(backward, values, backward in self._finished)
        return len(backward.partial_sums) > before

    def finish(self, backward: LoggedPass) -> None:
        """The pass has all its steps."""
        self._finished.add(backward)
        if self._sums and backward in self._sums:
            self._sums[backward].advance(backward, None, True)

    def knows(self, allocation: Allocation) -> bool:
        """Whether it has a summary already, as when backward brings back what forward saved."""
        known = self._by_allocation.get(allocation)
        return known is not None and known.has_source

    def replacer(
        self,
        unwanted: Collection[Allocation],
        producers: Mapping[Value, LoggedOp],
        edits: Iterable[tuple[Held, Held]],
    ) -> Replace:
        """It gives something that does not keep `unwanted` alive: one of `edits`, or a summary."""
        done = {id(pair[0]): pair for pair in edits}  # what is held keeps its id taken

        def replace(held: Held, value: Any) -> Held:
            if held is None or type(value) is not Value or type(held) is Summarised:
                return held
            if id(held) not in done:
                parts = resident(held, value)
                goes = any(on._backend.allocation(array) in unwanted for array, on in parts)
                op = _op_of(value, producers)
                try:
                    done[id(held)] = held, self._smaller(held, value, parts, op) if goes else held
                except MemoryError:  # looking on must not be what ends a run
                    done[id(held)] = held, NOT_KEPT
            return done[id(held)][1]

        return replace

    def thinner(
        self,
        holdings: Iterable[tuple[Held, Any]],
        unwanted: Collection[Allocation],
        producers: Mapping[Value, LoggedOp],
    ) -> Replace:
        """As `replacer` for these holdings, but it leaves figures only."""
        thinner = _Thinner()
        done = thinner.done
        with suppress(MemoryError):  # looking on must not be what ends a run
            for held, value in holdings:
                if held is None or type(value) is not Value or id(held) in done:
                    continue
                done[id(held)], parts = (held, held), resident(held, value)
                if not any(on._backend.allocation(array) in unwanted for array, on in parts):
                    continue
                has_spare = isinstance(held, Deferred) and held.spare is not None
                source = held.spare if has_spare else held
                if isinstance(source, Deferred) and type(source) is not Summarised:
                    if not self._can_fetch(source, value, parts):
                        continue
                    source = source.fetch()
                thinner.add(held, source, value.device, _op_of(value, producers))
            thinner.finish()
        return lambda held, _: done.get(id(held), (held, held))[1]

    def _can_fetch(self, held: Deferred, value: Value, parts: Sequence[Placed]) -> bool:
        return held.how == "kept" and held.calls is None and self._may_rebuild(held, value, parts)

    def _smaller(self, held: Held, value: Value, parts: Sequence[Placed], op: str) -> Held:
        device: Device = value.device
        known = self._by_source.get(id(held))
        if known is not None and known.source is not None and known.source() is held:
            return known
        if not isinstance(held, Deferred):
            array = held
        elif held.spare is not None:
            spare = held.spare
            if not isinstance(spare, Deferred):
                spare = self._smaller(spare, value, [(spare, device)], op)
            return spare.in_place_of(held) if type(spare) is Summarised else spare
        elif held.how == "offloaded":
            array, device = parts[0]
        elif self._can_fetch(held, value, parts):
            if (array := held.fetch()) is None:
                return NOT_KEPT
        else:
            return held
        if array.nbytes < LEAST_SUMMARISED and device is value.device:
            return device._backend.copy(array)  # a small view of something large
        summarised = Summarised.of(array, device, op)
        if held is not array:
            return summarised.in_place_of(held)
        self._by_source[id(held)] = summarised
        self._by_allocation[device._backend.allocation(array)] = summarised
        return summarised

    def _may_rebuild(self, held: Deferred, value: Value, parts: Sequence[Placed]) -> bool:
        """Whether that work is in proportion to the op's own. It counts a yes."""
        if math.prod(value.shape) > _MOST_PADDING * sum(array.size for array, _ in parts):
            return False
        if not isinstance(held, Past | PastView):
            return True
        source = parts[0][0]
        if source.shape == self._looped:
            return False
        if id(source) not in self._rebuilds:
            weakref.finalize(source, self._rebuilds.pop, id(source))
        count = self._rebuilds[id(source)] = self._rebuilds.get(id(source), 0) + 1
        if count > _MOST_VERSIONS:
            self._looped = source.shape
        return count <= _MOST_VERSIONS
