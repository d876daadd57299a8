"""Replacing a log's large arrays by summaries, which stay on their device until someone looks."""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import Device
from adept.capturing.logs.entries import LoggedOp, Replace
from adept.capturing.logs.ledger import LEAST_SUMMARISED, Allocation
from adept.graph.values import NOT_KEPT, Deferred, Held, Value
from adept.records.clues import Clues, note_clues
from adept.records.measure import Placed, download_together
from adept.records.summary import Summary, read, reduce

_MOST_PADDING = 64  # a slice's gradient is not filled up with more zeros than this per element
_MOST_VERSIONS = 4  # of one edited array; with more, a loop over its rows would be quadratic


class Summarised(Deferred):
    """What is left of an array."""

    def __init__(self, held: Held, placed: Placed, op: str, footprint: Sequence[Placed]) -> None:
        array, self.device = placed
        self.shape, self.dtype = array.shape, array.dtype
        self.source = weakref.ref(held) if held is array else None
        self.footprint = [(on, (*on._backend.allocation(a), a.nbytes)) for a, on in footprint]
        self._how: str = held.how if isinstance(held, Deferred) else "kept"
        self._vector, self._clues = self.device._backend.run(_reduce, array, op)

    @property
    def how(self) -> str:
        return self._how

    @property
    def has_source(self) -> bool:
        return self.source is not None and self.source() is not None

    def fetch(self) -> None:
        return None

    def resident(self) -> list[Placed]:
        return [(array, self.device) for array in (self._vector, *self._clues.values())]


def _reduce(xp: ArrayModule, array: Array, op: str) -> tuple[Array, dict[str | int, Array]]:
    vector = reduce(xp, array)
    is_finite = isinstance(vector, np.ndarray) and not vector[6:8].any()
    return vector, note_clues(xp, array, op, is_finite)


def fetch_summaries(all_held: Sequence[Summarised]) -> list[tuple[Summary, Clues]]:
    """With one copy from each device."""
    hosts = iter(download_together([placed for held in all_held for placed in held.resident()]))
    return [
        (read(held.shape, held.dtype, next(hosts)), {key: next(hosts) for key in held._clues})
        for held in all_held
    ]


class Summariser:
    """Summarises each array once, however many records come to hold it."""

    def __init__(self) -> None:
        self._by_source = weakref.WeakValueDictionary[int, Summarised]()
        self._rebuilds: dict[int, int] = {}  # by the id of a live array
        self._looped: Shape | None = None  # of the last with too many; a loop moves on to copies

    def known(self) -> set[Allocation]:
        """Those with a summary already, as when backward brings back what forward saved."""
        return {each.footprint[0][1][:2] for each in self._by_source.values() if each.has_source}

    def replacer(
        self, unwanted: Collection[Allocation], producers: Mapping[Value, LoggedOp]
    ) -> Replace:
        """It gives something that does not keep `unwanted` alive, where it can."""
        done: dict[int, tuple[Held, Held]] = {}  # what is held keeps its id taken

        def replace(held: Held, value: Any) -> Held:
            if held is None or type(value) is not Value or type(held) is Summarised:
                return held
            if id(held) not in done:
                parts = held.resident() if isinstance(held, Deferred) else [(held, value.device)]
                goes = any(on._backend.allocation(array) in unwanted for array, on in parts)
                op = producers[value].call.op.name if value in producers else ""
                try:
                    done[id(held)] = held, self._smaller(held, value, parts, op) if goes else held
                except MemoryError:  # looking on must not be what ends a run
                    done[id(held)] = held, NOT_KEPT
            return done[id(held)][1]

        return replace

    def _smaller(self, held: Held, value: Value, parts: Sequence[Placed], op: str) -> Held:
        device: Device = value.device
        known = self._by_source.get(id(held))
        if known is not None and known.source is not None and known.source() is held:
            return known
        if not isinstance(held, Deferred):
            array = held
        elif held.how == "offloaded":
            array, device = parts[0]
        elif held.how == "kept" and held.calls is None and self._may_rebuild(value, parts):
            array = held.fetch()
        else:
            return held
        if array.nbytes < LEAST_SUMMARISED and device is value.device:
            return device._backend.copy(array)  # a small view of something large
        summarised = Summarised(held, (array, device), op, parts)
        self._by_source[id(held)] = summarised
        return summarised

    def _may_rebuild(self, value: Value, parts: Sequence[Placed]) -> bool:
        """Whether that work is in proportion to the op's own. It counts a yes."""
        if math.prod(value.shape) > _MOST_PADDING * sum(array.size for array, _ in parts):
            return False
        source = parts[0][0]
        if source.shape == self._looped:
            return False
        if id(source) not in self._rebuilds:
            weakref.finalize(source, self._rebuilds.pop, id(source))
        count = self._rebuilds[id(source)] = self._rebuilds.get(id(source), 0) + 1
        if count > _MOST_VERSIONS:
            self._looped = source.shape
        return count <= _MOST_VERSIONS
