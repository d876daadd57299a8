"""Saved GPU arrays that wait for backward on the host."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable

from adept.backend.base import Array
from adept.backend.devices import CPU, Device
from adept.graph.saving import Packer, is_parameter, memory_reserves, with_room
from adept.graph.values import Deferred, Held, fetch
from adept.tensors.tensor import Tensor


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
        self.place = device._backend.download(array), CPU
        if self.on_leaving is not None:
            self.on_leaving()

    def fetch(self) -> Array:
        array, device = self.place
        if device is not CPU:
            return array
        original = self.source()  # if something else has kept it alive
        return with_room(self.device._backend.upload, array) if original is None else original

    def resident(self) -> list[tuple[Array, Device]]:
        return [self.place]


class Offloader(Packer):
    """Moves every saved GPU array to the host at once."""

    def __init__(self) -> None:
        # By array, since an op's output is often also saved as the next one's input.
        self._known: weakref.WeakValueDictionary[int, _Activation] = weakref.WeakValueDictionary()

    def pack(self, held: Held, tensor: Tensor) -> Held:
        if tensor.device is CPU:
            return held
        array = fetch(held)
        activation = self._known.get(id(array))
        if activation is None or activation.source() is not array:
            activation = self._known[id(array)] = _Activation(array, tensor.device)
            self._admit(activation)
        return activation

    def _admit(self, activation: _Activation) -> None:
        activation.offload()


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


class SparingOffloader(Offloader):
    """Moves activations only when they pass the budget, or when memory runs out."""

    def __init__(self, budget_bytes: int | None) -> None:
        super().__init__()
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
