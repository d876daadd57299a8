"""Tensors whose values lie in memory that other processes can read and write."""

from __future__ import annotations

import functools
import math
import pickle
from typing import TYPE_CHECKING, Any, TypeVar

from adept.backend.base import Array, Shape
from adept.backend.devices import CPU
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.graph.op import ShapeError
from adept.tensors.copying import blank, state_of
from adept.tensors.core import TensorCore
from adept.tensors.memory.exposed import ExposedStorage
from adept.tensors.memory.storage import Alias, Path, Storage, alias_of
from adept.tensors.properties import TensorProperties, check_properties, device_of

if TYPE_CHECKING:
    from adept.backend.shared_memory import Segment
    from adept.tensors.tensor import Tensor

T = TypeVar("T", bound="Tensor")


class SharedStorage(ExposedStorage):
    """Values in a segment, which another process may write to at any time."""

    __slots__ = ()

    @classmethod
    def take_over(cls, storage: Storage, array: Array) -> None:
        super().take_over(storage, array)
        _teach_multiprocessing()

    @property
    def segment(self) -> Segment:
        segment: Segment = self.array.base.segment
        return segment


def _segments() -> type[Segment]:
    from adept.backend.shared_memory import Segment  # it brings in `multiprocessing`

    return Segment


def shared_storage(tensor: TensorCore) -> SharedStorage | None:
    storage = None if tensor._alias is None else tensor._alias.storage
    return storage if isinstance(storage, SharedStorage) else None


def _storage(tensor: Tensor) -> SharedStorage:
    storage = shared_storage(tensor)
    if storage is None:
        raise RuntimeError("This tensor is not in shared memory. Call share_memory() first.")
    return storage


def share_memory(self: T) -> T:
    """Move this CPU tensor's values, and so its views', to shared memory. Returns it.

    Every process that holds it sees every write. Through `multiprocessing` it travels as a name.
    """
    if self._device is not CPU:
        raise RuntimeError(f"A tensor on {self._device.label} cannot be shared. Call .cpu() first.")
    if not is_shared(self):
        self._live_array()
        storage = alias_of(self).storage
        private = storage.array
        shared = _segments().create(private.nbytes).array(private.shape, private.dtype)
        shared[...] = private
        SharedStorage.take_over(storage, shared)
        self._live_array()
    return self


def is_shared(self: Tensor) -> bool:
    """Whether the values are in shared memory."""
    return shared_storage(self) is not None


def share_filename(self: Tensor) -> str:
    """The name under which `Tensor.from_shared_mem_file` opens this tensor in any process."""
    storage, array = _storage(self), self._live_array()
    if array.size != storage.array.size or not array.flags.c_contiguous:
        raise RuntimeError(
            "This view shows only a part of its segment, or shows it in another order, which a "
            "name cannot tell. Send its base, share a clone(), or send it through multiprocessing."
        )
    return storage.segment.name


def from_shared_mem_file(name: str, props: TensorProperties) -> Tensor:
    """Open a shared tensor, given its `share_filename()` and its `properties()`."""
    if check_properties(props).device is not CPU:
        raise ValueError(f"Shared tensors are on the CPU, not on {device_of(props)}.")
    return _open(TensorCore._plain, name, props.shape, props.dtype, ())


def inc_shared_refcounter(self: Tensor) -> int:
    """Keep the segment alive until a receiver has opened it. Returns the count in transit."""
    return _storage(self).segment.count_in_transit(+1)


def dec_shared_refcounter(self: Tensor) -> int:
    """Undo the sender's `inc_shared_refcounter()`, once open. Returns the count in transit."""
    return _storage(self).segment.count_in_transit(-1)


def _open(cls: type[T], name: str, shape: Shape, dtype: DType, path: Path) -> T:
    segment = _segments().open(name)
    needed = math.prod(shape) * dtype.itemsize
    if needed != segment.nbytes:
        size = segment.nbytes
        del segment  # or the traceback would hold it
        raise ShapeError(
            f"Shape {tuple(shape)} of {dtype.name} takes {needed:,} bytes, but the shared segment "
            f"has {size:,}. Pass the properties() of the tensor that was shared."
        )
    tensor = blank(cls, segment.array(shape, dtype.numpy), CPU)
    storage = Storage(tensor._array, CPU)
    SharedStorage.take_over(storage, tensor._array)
    tensor._alias = Alias(storage, path)
    tensor._refresh()
    return tensor


def check_can_travel(tensor: Tensor) -> None:
    if not tensor.is_leaf:
        raise RuntimeError(
            "Gradients cannot flow between processes, and this tensor was computed from others "
            "that require grad. Send its .detach()."
        )


def _send(tensor: Tensor) -> Any:
    if not is_shared(tensor):
        return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    check_can_travel(tensor)
    storage = _storage(tensor)
    whole, path = storage.array, alias_of(tensor).path
    where = storage.segment.name, whole.shape, from_numpy_dtype(whole.dtype), path
    return _receive, (storage.segment.send(), type(tensor), *where), state_of(tensor)


def _receive(message: str, *arguments: Any) -> Tensor:
    tensor: Tensor = _open(*arguments)
    _storage(tensor).segment.received(message)
    return tensor


def _register(cls: type[Any]) -> None:
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.register(cls, _send)  # it goes by exact class
    for subclass in cls.__subclasses__():
        _register(subclass)


def register_subclass(cls: type[Tensor]) -> None:
    """Let a subclass travel too, if it is defined after the first tensor was shared."""
    if _teach_multiprocessing.cache_info().currsize:
        _register(cls)


@functools.cache
def _teach_multiprocessing() -> None:
    _register(TensorCore._plain)
