"""Noticing that `.grad` was not cleared after an update, without looking at its numbers."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from adept.graph.sites import Site
from adept.tensors.memory.journal import remember
from adept.tensors.memory.release import is_released
from adept.tensors.memory.storage import Storage

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

# Any write replaces a tensor's array, or gives its storage a new version.
Stamp: TypeAlias = tuple["weakref.ref[Any]", int]


class Accumulation(NamedTuple):
    """The last time that backward added to a tensor's `.grad`."""

    values: Stamp
    grad: Stamp
    passes: int  # so far in all
    stale_updates: int  # how many earlier updates had already used what it added to
    site: Site | None
    order: int


# What is known to be all 0: arrays that never change, by id; and storages, at one version.
_zero_arrays = weakref.WeakValueDictionary[int, Any]()
_zero_storages = weakref.WeakKeyDictionary[Storage, int]()


def stamp(tensor: Tensor) -> Stamp:
    alias = tensor._alias
    if alias is None or is_released(tensor):
        return weakref.ref(tensor._array), 0
    return alias.moved_from or weakref.ref(tensor._array), alias.storage.written


def is_unchanged(tensor: Tensor, since: Stamp) -> bool:
    array, version = since
    if tensor._alias is None:
        return not version and array() is tensor._array
    array_now, version_now = stamp(tensor)
    return version_now == version and (version > 0 or array_now is array)


def was_updated(tensor: Tensor) -> bool:
    """Since the last backward. A write with no look at the gradient, as in clamping, is none."""
    identity = tensor._identity()
    last = identity.accumulation
    return last is not None and identity.grad_was_read and not is_unchanged(tensor, last.values)


def stale_updates(tensor: Tensor) -> int:
    """How many updates have used the gradient that is in `.grad` now."""
    last = None if tensor._grad is None else tensor._identity().accumulation
    if last is None or tensor._grad is None or not is_unchanged(tensor._grad, last.grad):
        return 0
    return last.stale_updates + was_updated(tensor)


def note_added(tensor: Tensor, stale: int, site: Site | None, order: int) -> None:
    identity = tensor._identity()
    assert tensor._grad is not None
    passes = 1 if identity.accumulation is None else identity.accumulation.passes + 1
    fields = stamp(tensor), stamp(tensor._grad), passes, stale, site, order
    identity.accumulation = tuple.__new__(Accumulation, fields)
    identity.grad_was_read = False


def note_used(tensor: Tensor) -> None:
    """An optimizer is using `.grad`, which may have been clipped or scaled since backward."""
    identity = tensor._identity()
    remember(tensor)
    identity.grad_was_read, last = True, identity.accumulation
    if last is not None and tensor._grad is not None and not is_unchanged(tensor._grad, last.grad):
        identity.accumulation = last._replace(grad=stamp(tensor._grad))


def note_zeroed(tensor: Tensor) -> None:
    """All its elements have just been set to 0."""
    alias = tensor._alias
    if alias is None:
        _zero_arrays[id(tensor._array)] = tensor._array
    elif alias.storage.array.size == tensor._array.size:
        _zero_storages[alias.storage] = alias.storage.version


def is_zeroed(tensor: Tensor) -> bool:
    """Whether it is known to hold only zeros."""
    if tensor._alias is None:
        return _zero_arrays.get(id(tensor._array)) is tensor._array
    storage = tensor._alias.storage
    return _zero_storages.get(storage) == storage.version and not storage.is_exposed()
