"""Where each operand's numbers came from.

Nearly always its Value says so. But a write through `.data`, through `detach()` or under `no_grad`
changes a tensor without giving it a history. Such a tensor is followed by the array that it shows
now, and is `Lost` if no recorded op made that array.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from adept.autograd.function_op import FunctionOp
from adept.graph.node import Call
from adept.graph.sites import Site
from adept.graph.values import Deferred, Held, Identity, Value
from adept.ops.structure.writing import Write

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


def _weakly(array: Held) -> weakref.ref[Held]:
    """Python gives out one such reference per object, so it tells arrays apart even once dead."""
    # What cannot be referred to weakly gets a reference that is already dead.
    return weakref.ref(array if type(array).__weakrefoffset__ else OnnxValue())


class Sighting:
    """A tensor at one moment: all that `Lineage` needs and could not find out later.

    It keeps nothing alive that the log does not.
    """

    __slots__ = (
        "array", "deferred", "earlier", "identity", "origin", "overwritten", "shown", "value",
        "version",
    )  # fmt: skip

    # These are set when it joins a lineage.
    origin: Origin
    deferred: Deferred | None
    earlier: Sighting | None  # of the same Value, before it was changed

    def __init__(self, value: Value, held: Held, overwritten: bool = False) -> None:
        """If the value was `overwritten`, its tensor has moved on already."""
        tensor = None if overwritten else holder(value)
        self.value, self.identity, self.overwritten = value, value.identity, overwritten
        self.shown = tensor is not None
        self.array = _weakly(held if tensor is None else tensor._array)
        self.version = None if tensor is None or tensor._alias is None else _version(tensor)

    @classmethod
    def plain(cls, value: Value, held: Held, identity: Identity) -> Sighting:
        """That of a tensor which was no view and showed `held` itself. See `sight_op`."""
        sighting = cls.__new__(cls)
        sighting.value, sighting.identity, sighting.overwritten = value, identity, False
        sighting.shown, sighting.array, sighting.version = True, _weakly(held), None
        return sighting

    def is_held(self, held: Held) -> bool:
        """Whether `held` is this very array, with no write since."""
        if held is self.deferred:
            return True
        return held is self.array() and getattr(self.deferred, "undo", None) is None

    def matches(self, later: Sighting, held: Held) -> bool:
        """Whether a later sighting, for which the log has `held`, is of the same numbers."""
        if not later.shown:
            return self.is_held(held)
        then, now = self.version, later.version
        written_in_place = then and now and then[0] == now[0] and then[1] != now[1]
        return later.array is self.array and not written_in_place


def sight_op(
    call: Call, held: Sequence[Held], written_back: Sequence[Value]
) -> list[Sighting | Identity | None]:
    """The inputs then the outputs of an op that has just run. A number has no sighting.

    Of most tensors, all that could not be found out later is who they were.
    `written_back` has the new values of views that a custom function has just marked dirty.
    """
    if isinstance(call.op, Write):
        return _sight_write(call, held, any(call.inputs[1] is each for each in written_back))
    sightings: list[Sighting | Identity | None] = []
    dirty = [call.inputs[at] for at in call.op.dirty] if type(call.op) is FunctionOp else ()
    for value, array in zip((*call.inputs, *call.outputs), held):
        if type(value) is not Value:
            sightings.append(None)
            continue
        tensor = holder(value)
        if value in dirty:
            sightings.append(Sighting(value, array, overwritten=True))
        elif tensor is not None and tensor._array is array and tensor._alias is None:
            sightings.append(value.identity)
        else:
            sightings.append(Sighting(value, array))
    return sightings


def _sight_write(
    call: Call, held: Sequence[Held], is_repeat: bool
) -> list[Sighting | Identity | None]:
    written = call.inputs[0]
    sightings: list[Sighting | Identity | None] = [
        Sighting(value, array, value is written) if type(value) is Value else None
        for value, array in zip(call.inputs, held)
    ]
    if is_repeat and isinstance(base := sightings[0], Sighting):
        base.overwritten = False  # it has changed unseen, but only where this write covers it
    result = Sighting(call.outputs[0], held[len(sightings)])
    result.version = _version(holder(written))
    return [*sightings, result]


class Lineage:
    """It must be given sightings in the order in which they were made."""

    def __init__(self) -> None:
        self._seen: dict[Value, Sighting] = {}
        self._latest: dict[Identity, Sighting] = {}
        self._makers: dict[int, Sighting] = {}  # by the id of the array's weak reference
        self.unseen_sums: set[Identity] = set()  # `.grad`s, which add up out of sight

    def __contains__(self, value: object) -> bool:
        return value in self._seen

    def add_argument(self, tensor: Tensor, held: Held) -> None:
        sighting = Sighting(tensor._current(), held)
        self.note(sighting, held, sighting.value)
        self._makers[id(sighting.array)] = sighting

    def add_result(self, call: Call, sighting: Sighting, held: Held) -> None:
        given = [self._seen[x].array for x in call.inputs if isinstance(x, Value)]
        self.note(sighting, held, sighting.value)
        passed_on = any(
            sighting.array is each for each in given
        )  # as by clone, which copies nothing
        if isinstance(call.op, Write) or not passed_on:
            self._makers[id(sighting.array)] = sighting

    def redirect(self, tensor: Tensor, held: Held, origin: Origin) -> None:
        self.note(Sighting(tensor._current(), held), held, origin)

    def origin(self, now: Sighting, held: Held, site: Site | None, in_backward: bool) -> Origin:
        """What an operand that was used at `site` stands for."""
        origin, is_news = self.find(now, held, site, in_backward)
        if is_news:
            self.note(now, held, origin)
        return origin

    def find(
        self, now: Sighting, held: Held, site: Site | None, in_backward: bool
    ) -> tuple[Origin, bool]:
        """`origin`, which changes nothing, and whether that would have to be noted."""
        known = self._seen.get(now.value)
        if known is not None:
            saved = known if in_backward else None
            while saved is not None:  # a derivative reads the version that its op saved
                if saved.is_held(held):
                    return saved.origin, False
                saved = saved.earlier
            if not (now.shown or now.overwritten) or known.matches(now, held):
                return known.origin, False
        before = self._latest.get(now.identity) if now.identity else None
        array = now.array if now.shown else _weakly(getattr(held, "array", held))
        for candidate in (before, self._makers.get(id(array))):
            if candidate is not None and candidate.matches(now, held):
                return candidate.origin, True
        has_changed = known or before or now.identity in self.unseen_sums
        return Lost(site) if has_changed else now.value, True

    def note(self, sighting: Sighting, held: Held, origin: Origin) -> None:
        sighting.origin = origin
        sighting.deferred = held if isinstance(held, Deferred) else None
        sighting.earlier = self._seen.get(sighting.value)
        self._seen[sighting.value] = sighting
        if sighting.identity is not None:
            self._latest[sighting.identity] = sighting
