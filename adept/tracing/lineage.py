"""Where each operand's numbers came from.

Nearly always its Value says so. But a write through `.data`, through `detach()` or under `no_grad`
changes a tensor without giving it a history. Such a tensor is followed by the array that it shows
now, and is `Lost` if no recorded op made that array.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from adept.graph.node import Call
from adept.graph.sites import Site, capture_site
from adept.graph.state import local
from adept.graph.values import Deferred, Held, Identity, Value
from adept.ops.indexing import Write

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


@dataclass(eq=False)
class Lost:
    """Numbers that changed in a way that the trace did not see."""

    site: Site | None  # where they were then used


class OnnxValue:
    """The result of `trace.add_node`."""

    stands_for: Value | None = None  # once `set_value` has said


Origin: TypeAlias = Value | Lost | OnnxValue


def holder(value: Value) -> Tensor | None:
    """The tensor whose present version this is."""
    tensor = None if value.identity is None else value.identity.tensor()
    return tensor if tensor is not None and tensor._value is value else None


def _version(tensor: Tensor | None) -> tuple[int, int] | None:
    alias = None if tensor is None else tensor._alias
    return None if alias is None else (id(alias.storage), alias.version)


class _Sighting:
    """A tensor's array at one moment. It keeps nothing alive that the log does not."""

    __slots__ = ("array", "deferred", "earlier", "origin", "version")

    def __init__(self, origin: Origin, held: Held, tensor: Tensor | None) -> None:
        self.origin = origin
        self.array = _weakly(held if tensor is None else tensor._array)
        self.deferred = held if isinstance(held, Deferred) else None
        self.version = _version(tensor)
        self.earlier: _Sighting | None = None  # of the same Value, before it was changed

    def is_held(self, held: Held) -> bool:
        """Whether `held` is this very array, with no write since."""
        if held is self.deferred:
            return True
        return held is self.array() and getattr(self.deferred, "undo", None) is None

    def is_shown_by(self, tensor: Tensor) -> bool:
        then, now = self.version, _version(tensor)
        written_in_place = then and now and then[0] == now[0] and then[1] != now[1]
        return tensor._array is self.array() and not written_in_place

    def matches(self, held: Held, tensor: Tensor | None) -> bool:
        return self.is_held(held) if tensor is None else self.is_shown_by(tensor)


def _weakly(array: Held) -> weakref.ref[Held]:
    # What cannot be referred to weakly gets a reference that is already dead.
    return weakref.ref(array if type(array).__weakrefoffset__ else OnnxValue())


class Lineage:
    def __init__(self) -> None:
        self._seen: dict[Value, _Sighting] = {}
        self._latest: dict[Identity, _Sighting] = {}
        self._makers: dict[int, _Sighting] = {}  # by the id of the array
        self.unseen_sums: set[Identity] = set()  # `.grad`s, which add up out of sight

    def __contains__(self, value: object) -> bool:
        return value in self._seen

    def add_argument(self, tensor: Tensor, held: Held) -> None:
        value = tensor._current()
        self._makers[id(tensor._array)] = self._note(value, value, held, tensor)

    def add_results(self, call: Call, held: Held) -> None:
        count = len(call.inputs)
        given = [self._seen[x].array() for x in call.inputs if isinstance(x, Value)]
        for value, array in zip(call.outputs, held[count:]):
            tensor = holder(value)
            sighting = self._note(value, value, array, tensor)
            made = sighting.array()
            if isinstance(call.op, Write):
                sighting.version = _version(holder(call.inputs[0]))
                self._makers[id(made)] = sighting
            elif not any(made is each for each in given):  # as from clone, which copies nothing
                self._makers[id(made)] = sighting

    def redirect(self, tensor: Tensor, held: Held, origin: Origin) -> None:
        self._note(tensor._current(), origin, held, tensor)

    def origin(self, value: Value, held: Held, overwritten: bool = False) -> Origin:
        """What an operand stands for. If it was `overwritten`, its tensor has moved on already."""
        known = self._seen.get(value)
        tensor = None if overwritten else holder(value)
        if known is not None:
            saved = known if local.state.running is not None else None
            while saved is not None:  # a derivative reads the version that its op saved
                if saved.is_held(held):
                    return saved.origin
                saved = saved.earlier
            if (tensor is None and not overwritten) or known.matches(held, tensor):
                return known.origin
        before = self._latest.get(value.identity) if value.identity else None
        array = getattr(held, "array", held) if tensor is None else tensor._array
        origin: Origin = value
        for candidate in (before, self._makers.get(id(array))):
            if candidate is not None and candidate.matches(held, tensor):
                origin = candidate.origin
                break
        else:
            if known or before or value.identity in self.unseen_sums:
                origin = Lost(capture_site())
        self._note(value, origin, held, tensor)
        return origin

    def _note(self, value: Value, origin: Origin, held: Held, tensor: Tensor | None) -> _Sighting:
        sighting = _Sighting(origin, held, tensor)
        sighting.earlier = self._seen.get(value)
        self._seen[value] = sighting
        if value.identity is not None:
            self._latest[value.identity] = sighting
        return sighting
