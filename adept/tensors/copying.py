"""`copy.copy`, `copy.deepcopy` and `pickle` for tensors.

Each gives a leaf of the same class with an identity of its own. Hooks stay behind. Stored
pickles name `rebuild` and hold a `State`, so neither may move or change.
"""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, TypeVar

from adept.backend.base import Array, HostArray
from adept.backend.devices import Device, resolve_device
from adept.tensors.memory.storage import Alias, Path, Storage, alias_of

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

T = TypeVar("T", bound="Tensor")
State = tuple[bool, str | None, "Tensor | None", dict[str, Any]]


def blank(cls: type[T], array: Array, device: Device) -> T:
    """A leaf of class `cls`, made without its constructor, which may take anything."""
    tensor = object.__new__(cls)
    tensor._become_leaf(array, device)
    return tensor


def state_of(tensor: Tensor) -> State:
    """What a copy takes along besides the values."""
    attributes = {key: value for key, value in vars(tensor).items() if key != "_hooks"}
    grad = None if tensor._is_parameter else tensor._grad  # a copied model starts with none
    return tensor.requires_grad, tensor.name, grad, attributes


def set_state(self: Tensor, state: State) -> None:
    self._requires_grad, self.name, self._grad, attributes = state
    self._new_version()
    vars(self).update(attributes)


def shallow_copy(self: T) -> T:
    """Another leaf that shares this tensor's values, and writes to them."""
    alias = alias_of(self)
    twin = blank(type(self), self._live_array(), self._device)
    twin._alias = Alias(alias.storage, alias.path)
    set_state(twin, state_of(self))
    twin._grad = None if twin._grad is None else twin._grad._frozen_copy()  # backward adds in place
    return twin


def deep_copy(self: T, memo: dict[int, Any]) -> T:
    """A leaf with values of its own. Views that are copied together stay views of each other."""
    if not self.is_leaf:
        raise RuntimeError(
            "Only a leaf can be deep-copied, and this tensor was computed from others that "
            "require grad. Copy its .detach(), or use .clone() to keep its history."
        )
    if self._alias is not None and self._alias.path:  # a trace follows only a whole array
        self._announce_read("deepcopy")
    twin = memo[id(self)] = blank(type(self), self._compact()._array, self._device)
    if self._alias is not None:
        storage = self._alias.storage
        memo.setdefault(id(storage), _Copies(storage)).add(twin, self._alias.path)
    set_state(twin, copy.deepcopy(state_of(self), memo))
    return twin


class _Copies:
    """The deep copies of one storage's tensors. A slice that is copied alone leaves the rest."""

    def __init__(self, original: Storage) -> None:
        self._original = original  # kept alive, so that its id is not reused
        self._private: Storage | None = None
        self._waiting: list[tuple[Tensor, Path]] = []

    def add(self, twin: Tensor, path: Path) -> None:
        original = self._original
        self._waiting.append((twin, path))
        if self._private is None:
            if len(self._waiting) == 1 and 2 * twin._array.size < original.array.size:
                return
            self._private = Storage(original.freeze(original.array), original.device)
        while self._waiting:
            twin, path = self._waiting.pop()
            twin._alias = Alias(self._private, path)
            twin._refresh()


def reduce(self: Tensor) -> tuple[Any, ...]:
    self._announce_read("pickle")
    # A host array, since a pickled CuPy array comes back on whichever device is current.
    host = self._device._backend.download(self._frozen_array())
    return rebuild, (type(self), host, self._device), state_of(self)


def rebuild(cls: type[T], host: HostArray, device: Device) -> T:
    device = resolve_device(device)
    own = host if host.flags.owndata else host.copy()  # it may lie in the caller's buffer
    return blank(cls, device._backend.upload(own), device)
