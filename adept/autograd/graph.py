"""Choosing how the tensors that ops save for backward are stored."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from adept.autograd.nesting import reachable_from
from adept.backend.base import Array
from adept.backend.devices import CPU, Device
from adept.graph.hooks import hook_name
from adept.graph.op import ShapeError
from adept.graph.saving import Packer, is_parameter, memory_reserves, with_room
from adept.graph.state import local, unobserved
from adept.graph.values import Deferred, Held, fetch
from adept.tensors.release import is_released
from adept.tensors.tensor import Tensor

__all__ = ["offload_activations", "save_on_cpu", "saved_tensors_hooks"]


class _Block(Packer):
    """A packer that is in force inside `with`, on the thread that entered it."""

    def __init__(self) -> None:
        self._outer: dict[int, list[Packer | None]] = {}

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(local.state.pack)
        local.state.pack = self

    def __exit__(self, *exception: object) -> None:
        local.state.pack = self._outer[threading.get_ident()].pop()


class saved_tensors_hooks(_Block):
    """In this block, ops keep `pack_hook(tensor)` in place of each tensor that they save.

    `unpack_hook(packed)` must give the tensor back. It runs at each read, also after the block
    has ended. Of nested blocks, the innermost counts.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        super().__init__()
        if not callable(pack_hook) or not callable(unpack_hook):
            raise TypeError("saved_tensors_hooks takes two functions: pack_hook and unpack_hook.")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def pack(self, held: Held, tensor: Tensor) -> Held:
        # Without history, so that keeping it makes no cycle through the node.
        bare = Tensor._wrap(fetch(held), tensor._device)
        shape, dtype = bare._array.shape, bare._array.dtype
        with unobserved():
            return _Packed(self.pack_hook(bare), self.unpack_hook, shape, dtype, tensor._device)


class _Packed(Deferred):
    how = "packed"

    def __init__(
        self, packed: Any, unpack: Callable[[Any], Tensor], shape: Any, dtype: Any, device: Device
    ) -> None:
        self.packed, self.unpack = packed, unpack
        self.shape, self.dtype, self.device = shape, dtype, device

    def fetch(self) -> Array:
        with unobserved():
            tensor = self.unpack(self.packed)
            hook = f"The unpack hook {hook_name(self.unpack)}"
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{hook} must return a tensor, not {type(tensor).__name__}.")
            if tensor._array.shape != self.shape:
                raise ShapeError(
                    f"{hook} returned shape {tensor._array.shape}, but {self.shape} was packed."
                )
            return self.device.backend.cast(tensor.to(self.device)._held(), self.dtype)

    def resident(self) -> list[tuple[Array, Device]]:
        arrays = []
        for item in reachable_from(self.packed, attributes=True):
            if isinstance(item, Tensor) and not is_released(item):
                arrays.append((item._array, item._device))
            elif isinstance(item, np.ndarray):
                arrays.append((item, CPU))
            elif isinstance(item, bytes | bytearray):
                arrays.append((np.frombuffer(item, dtype=np.uint8), CPU))
        return arrays


class _Activation(Deferred):
    """A saved GPU array that can move to the host. It stays there; reads get a fresh upload."""

    def __init__(self, array: Array, device: Device) -> None:
        self.device = device
        self.nbytes: int = array.nbytes
        self.source = weakref.ref(array)
        self.place = array, device
        self.on_leaving: Callable[[], object] | None = None

    @property
    def how(self) -> str:
        return "offloaded" if self.place[1] is CPU else "kept"

    def offload(self) -> None:
        array, device = self.place
        self.place = device.backend.download(array), CPU
        if self.on_leaving is not None:
            self.on_leaving()

    def fetch(self) -> Array:
        array, device = self.place
        if device is not CPU:
            return array
        original = self.source()  # if something else has kept it alive
        return with_room(self.device.backend.upload, array) if original is None else original

    def resident(self) -> list[tuple[Array, Device]]:
        return [self.place]


class _Offloader(_Block):
    def __init__(self) -> None:
        super().__init__()
        # By array, since an op's output is often also saved as the next one's input.
        self._known: weakref.WeakValueDictionary[int, _Activation] = weakref.WeakValueDictionary()

    def pack(self, held: Held, tensor: Tensor) -> Held:
        if tensor._device is CPU:
            return held
        array = fetch(held)
        activation = self._known.get(id(array))
        if activation is None or activation.source() is not array:
            activation = self._known[id(array)] = _Activation(array, tensor._device)
            self._admit(activation)
        return activation

    def _admit(self, activation: _Activation) -> None:
        activation.offload()


class save_on_cpu(_Offloader):
    """In this block, what ops save of GPU tensors goes to the host, and comes back for backward.

    `pin_memory` is only ever a permission.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__()
        if device_type != "cuda":
            raise ValueError(f"save_on_cpu offloads from 'cuda' only, not {device_type!r}.")


# What `offload_activations` has left on the GPUs, oldest first: backward needs those last.
_movable: weakref.WeakValueDictionary[int, _Activation] = weakref.WeakValueDictionary()
_serial = itertools.count()


def _offload_older_half() -> bool:
    found = [reference() for reference in _movable.valuerefs()]
    resident = [each for each in found if each is not None and each.how == "kept"]
    for activation in resident[: (len(resident) + 1) // 2]:
        activation.offload()
    return bool(resident)


memory_reserves.append(_offload_older_half)


class offload_activations(_Offloader):
    """Like `save_on_cpu`, but only as far as is needed, and never for parameters.

    The oldest saved activations go to the host when more than `budget_bytes` of them are on the
    GPU, or when an op runs out of memory, in the block or in its backward. That op runs again.
    """

    def __init__(self, budget_bytes: int | None = None) -> None:
        super().__init__()
        if budget_bytes is not None and not isinstance(budget_bytes, int | float | np.integer):
            raise TypeError(f"budget_bytes is a number or None, not {type(budget_bytes).__name__}.")
        if budget_bytes is not None and not budget_bytes >= 0:
            raise ValueError(f"budget_bytes cannot be {budget_bytes}. Use 0 to offload everything.")
        self.budget_bytes = budget_bytes
        self._queue: deque[int] = deque()
        self._used = 0
        self._gone: list[int] = []  # the sizes of those that have left since `_used` was counted

    def pack(self, held: Held, tensor: Tensor) -> Held:
        return held if is_parameter(tensor) else super().pack(held, tensor)

    def _admit(self, activation: _Activation) -> None:
        serial = next(_serial)
        _movable[serial] = activation
        if self.budget_bytes is None:
            return
        # It runs once: when the activation is offloaded, or else when backward frees it.
        activation.on_leaving = weakref.finalize(activation, self._gone.append, activation.nbytes)
        self._used += activation.nbytes
        self._queue.append(serial)
        while self._queue and (self._queue[0] not in _movable or self._is_over(self.budget_bytes)):
            oldest = _movable.get(self._queue.popleft())
            if oldest is not None:
                oldest.offload()

    def _is_over(self, budget: int) -> bool:
        while self._gone:
            self._used -= self._gone.pop()
        return self._used > budget
