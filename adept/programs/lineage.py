"""Where each operand's numbers came from.

Nearly always its Value says so. But a write through `.data`, through `detach()` or under `no_grad`
changes a tensor without giving it a history. Such a tensor is followed by the array that it shows
now, and is `Lost` if no recorded op made that array.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from adept.autograd.function_op import FunctionOp
from adept.graph.node import Call
from adept.graph.sites import Site
from adept.graph.values import Deferred, Held, Identity, Value, fetch
from adept.ops.structure.writing import Write
from adept.tensors.memory.exposed import ExposedStorage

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


class _Version(NamedTuple):
    storage: int
    number: int  # it also changes when the values only move, as `.numpy()` makes them
    written: int
    is_exposed: bool
    has_moved: bool


def _version(tensor: Tensor | None) -> _Version | None:
    alias = None if tensor is None else tensor._alias
    if alias is None:
        return None
    storage, has_moved = alias.storage, alias.moved_from is not None
    is_exposed = isinstance(storage, ExposedStorage)
    return _Version(id(storage), alias.version, storage.written, is_exposed, has_moved)


def _are_equal(a: Held, b: Held) -> bool:
    if a is None or b is None or any(getattr(x, "how", "kept") != "kept" for x in (a, b)):
        return False
    a, b = fetch(a), fetch(b)
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return a is b
    return a is b or np.array_equal(a, b, equal_nan=True)


def _weakly(array: Held) -> weakref.ref[Held]:
    """Python gives out one such reference per object, so it tells arrays apart even once dead."""
    # What cannot be referred to weakly gets a reference that is already dead.
    return weakref.ref(array if type(array).__weakrefoffset__ else OnnxValue())


class TensorState:
    """A tensor at one moment: all that `Lineage` needs and could not find out later.

    It keeps nothing alive that the log does not.
    """

    __slots__ = (
        "array", "deferred", "earlier", "held", "identity", "origin", "overwritten", "shown",
        "value", "version",
    )  # fmt: skip

    # These are set when it joins a lineage.
    origin: Origin
    deferred: Deferred | None
    held: weakref.ref[Held]
    earlier: TensorState | None  # of the same Value, before it was changed

    def __init__(self, value: Value, held: Held, overwritten: bool = False) -> None:
        """If the value was `overwritten`, its tensor has moved on already."""
        tensor = None if overwritten else holder(value)
        self.value, self.identity, self.overwritten = value, value.identity, overwritten
        self.shown = tensor is not None
        self.array = _weakly(held if tensor is None else tensor._array)
        self.version = None if tensor is None or tensor._alias is None else _version(tensor)

    @classmethod
    def plain(cls, value: Value, held: Held, identity: Identity) -> TensorState:
        """That of a tensor which was no view and showed `held` itself. See `tensor_states`."""
        state = cls.__new__(cls)
        state.value, state.identity, state.overwritten = value, identity, False
        state.shown, state.array, state.version = True, _weakly(held), None
        return state

    def is_held(self, held: Held) -> bool:
        """Whether `held` is this very array, with no write since."""
        if held is self.deferred:
            return True
        return held is self.array() and getattr(self.deferred, "undo", None) is None

    def matches(self, later: TensorState, held: Held) -> bool:
        """Whether a later state, for which the log has `held`, is of the same numbers."""
        then, now = self.version, later.version
        if not later.shown:
            if now is None or not now.is_exposed:
                return self.is_held(held)
            return held is self.held() or (then is None and _are_equal(self.held(), held))
        if then is not None and then.is_exposed and later.array is self.held:
            return True  # the copy that stands for exposed memory
        same_storage = then is not None and now is not None and then.storage == now.storage
        if now is None or not (now.is_exposed or now.has_moved):
            return later.array is self.array and not (same_storage and then != now)
        # NumPy writes unseen, and such values move between arrays, so only the numbers can tell.
        if then is not None and same_storage:
            is_unwritten = then.number == now.number or then.written == now.written
        else:
            is_unwritten = now.is_exposed or not now.written or later.array is self.array
        return is_unwritten and _are_equal(self.deferred or self.held(), held)


def tensor_states(
    call: Call, held: Sequence[Held], written_back: Sequence[Value]
) -> list[TensorState | Identity | None]:
    """The inputs then the outputs of an op that has just run. A number has no state.

    Of most tensors, all that could not be found out later is who they were.
    `written_back` has the new values of views that a custom function has just marked dirty.
    """
    if isinstance(call.op, Write):
        return _states_of_write(call, held, any(call.inputs[1] is each for each in written_back))
    states: list[TensorState | Identity | None] = []
    dirty = [call.inputs[at] for at in call.op.dirty] if type(call.op) is FunctionOp else ()
    for value, array in zip((*call.inputs, *call.outputs), held):
        if type(value) is not Value:
            states.append(None)
            continue
        tensor = holder(value)
        if value in dirty:
            states.append(TensorState(value, array, overwritten=True))
        elif tensor is not None and tensor._array is array and tensor._alias is None:
            states.append(value.identity)
        else:
            states.append(TensorState(value, array))
    return states


def _states_of_write(
    call: Call, held: Sequence[Held], is_repeat: bool
) -> list[TensorState | Identity | None]:
    written = call.inputs[0]
    states: list[TensorState | Identity | None] = [
        TensorState(value, array, value is written) if type(value) is Value else None
        for value, array in zip(call.inputs, held)
    ]
    if isinstance(base := states[0], TensorState):
        base.version = _version(written.identity and written.identity.tensor())
        # After a custom function it has changed unseen, but only where this write covers it.
        base.overwritten = not is_repeat
    result = TensorState(call.outputs[0], held[len(states)])
    result.version = _version(holder(written))
    return [*states, result]


class Lineage:
    """It must be given states in the order in which they were made."""

    def __init__(self) -> None:
        self._seen: dict[Value, TensorState] = {}
        self._latest: dict[Identity, TensorState] = {}
        self._makers: dict[int, TensorState] = {}  # by the id of the array's weak reference
        self.changed_unseen: set[Identity] = set()  # `.grad`s and running statistics, say

    def __contains__(self, value: object) -> bool:
        return value in self._seen

    def add_argument(self, tensor: Tensor, held: Held) -> None:
        state = TensorState(tensor._current_value(), held)
        self.note(state, held, state.value)
        self._makers[id(state.array)] = state

    def add_result(self, call: Call, state: TensorState, held: Held) -> None:
        given = [self._seen[x].array for x in call.inputs if isinstance(x, Value)]
        self.note(state, held, state.value)
        passed_on = any(state.array is each for each in given)  # as by clone, which copies nothing
        if isinstance(call.op, Write) or not passed_on:
            self._makers[id(state.array)] = state
        if state.version is not None and state.version.is_exposed:
            self._makers[id(state.held)] = state

    def redirect(self, tensor: Tensor, held: Held, origin: Origin) -> None:
        self.note(TensorState(tensor._current_value(), held), held, origin)

    def origin(self, now: TensorState, held: Held, site: Site | None, in_backward: bool) -> Origin:
        """What an operand that was used at `site` stands for."""
        origin, is_news = self.find(now, held, site, in_backward)
        if is_news:
            self.note(now, held, origin)
        return origin

    def find(
        self, now: TensorState, held: Held, site: Site | None, in_backward: bool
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
                return known.origin, now.version is not None and now.version.is_exposed
        before = self._latest.get(now.identity) if now.identity else None
        array = now.array if now.shown else _weakly(getattr(held, "array", held))
        for candidate in (before, self._makers.get(id(array))):
            if candidate is not None and candidate.matches(now, held):
                return candidate.origin, True
        has_changed = known or before or now.identity in self.changed_unseen
        return Lost(site) if has_changed else now.value, True

    def note(self, state: TensorState, held: Held, origin: Origin) -> None:
        state.origin = origin
        state.deferred = held if isinstance(held, Deferred) else None
        state.held = _weakly(held)
        state.earlier = self._seen.get(state.value)
        self._seen[state.value] = state
        if state.identity is not None:
            self._latest[state.identity] = state
