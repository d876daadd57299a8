"""Freeing a tensor's memory while it keeps its place in the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from adept.backend.base import Array
from adept.graph.state import local
from adept.tensors.core import TensorCore
from adept.tensors.memory.journal import remember
from adept.tensors.memory.storage import Alias, Storage

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class _NoStorage:
    """Every read and write of a tensor with an alias asks its storage first, and so ends here."""

    __slots__ = ()
    is_released = True

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise RuntimeError(
            "This tensor's values were released by release_data(). It has only its shape and its "
            "place in the graph."
        )


_NO_STORAGE: Any = _NoStorage()


def is_released(tensor: TensorCore) -> bool:
    return tensor._alias is not None and tensor._alias.storage.is_released


def release_data(self: Tensor) -> None:
    """Free this tensor's memory. It keeps its shape and history, and reading it raises.

    What ops have saved of it survives, and so do its views.
    """
    if is_released(self):
        return
    value = self._current_value()
    remember(self)
    shape, dtype = self._array.shape, self._array.dtype
    self._array = self._device._backend.run(
        lambda xp: xp.broadcast_to(xp.zeros((), dtype=dtype), shape)
    )
    self._alias = Alias(Storage(self._array, self._device))
    self._alias.storage = _NO_STORAGE
    for recorder in dict.fromkeys([*self._recorders, *local.state.recorders]):
        recorder.on_release(value)


def refill(tensor: Tensor, array: Array) -> None:
    """Give a released tensor its values back."""
    remember(tensor)
    tensor._array, tensor._alias = array, None
