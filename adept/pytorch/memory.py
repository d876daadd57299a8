"""Holding the numbers of PyTorch's tensors, which the program may overwrite at any time.

A small tensor is copied at once. A large one is held as an Alias of its memory, which takes a copy
or a summary just before a write.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from adept.backend.base import Array
from adept.backend.devices import CPU, Device
from adept.capturing.logs.summarising import Summarised
from adept.graph.node import clock
from adept.graph.sites import Site
from adept.graph.values import NOT_KEPT, Deferred, Held
from adept.pytorch import private
from adept.pytorch.arrays import NUMPY_DTYPES, copy_of, has_memory, host_view, readable
from adept.pytorch.devices import TorchArray, device_of, holding_device

_MOST_COPIED_AT_ONCE = 1 << 16  # bytes; that takes as long as making an Alias
_MOST_COPIED_FOR_A_PASS = 2 << 30
_MOST_WRITES = 4096  # that are remembered one by one
_NEVER = 0, -1, None
# A slice of it is a copy, which takes a third as long as `ctypes.string_at`.
_MEMORY: Any = (ctypes.c_char * sys.maxsize).from_address(0)


class Alias(Deferred):
    """A tensor's numbers as they are now, in the tensor's own memory for as long as that lasts."""

    __slots__ = (
        "__weakref__",
        "_array",
        "_block",
        "_device",
        "_rest",
        "_version",
        "checksum",
        "is_wanted",
        "op",
    )  # fmt: skip

    def __init__(self, tensor: Any, is_exposed: bool) -> None:
        self._block = block = _block_of(tensor)
        block.aliases.add(self)
        self._device = tensor.device
        self._array: TorchArray | None = TorchArray(tensor, block.allocation)
        self._rest: Held = None  # what is left once the array has gone
        # These two tell of writes that the recording did not see.
        self._version: int | None = version_of(tensor)
        self.checksum = _checksum_of(tensor) if is_exposed else None
        self.is_wanted = False  # whether a gradient has to do with it
        self.op = ""  # that made it

    @property
    def spare(self) -> Held:
        return self._rest

    @property
    def nbytes(self) -> int:
        return 0 if self._array is None else int(self._array.nbytes)

    def resident(self) -> list[tuple[Array, Device]]:
        return [] if self._array is None else [(self._array, holding_device(self._device))]

    def fetch(self) -> Array:
        with private.without_modes():
            tensor = self._intact()
            if tensor is None:
                return None
            return host_view(tensor) if device_of(self._device) is CPU else TorchArray(tensor)

    @property
    def is_private(self) -> bool:
        """Whether nobody but aliases has its memory, so that it can no longer change."""
        if self._array is None or self._version is None:
            return self._array is not None
        tensor = self._array.tensor
        if private.count_holders is None or is_exposed(tensor):
            return False
        # Python's own object for the storage holds it too.
        return bool(
            private.count_holders(private.storage_key(tensor)) <= len(self._block.aliases) + 1
        )

    def copy(self) -> None:
        """Its checksum stays, to be checked only if someone looks."""
        if (tensor := self._unwritten()) is not None:
            self._array, self._version = TorchArray(copy_of(tensor), self._block.allocation), None

    def summary(self) -> Held:
        array = self.fetch()
        if array is None:
            return self._rest
        return Summarised.of(array, device_of(self._device), self.op)

    def give_up(self, rest: Held) -> None:
        self._array, self._rest = None, rest

    def _intact(self) -> Any:
        tensor = self._unwritten()
        if tensor is not None and self.checksum is not None:
            if self.checksum != _checksum_of(tensor):
                self.give_up(NOT_KEPT)
                return None
            self.checksum = None if self._version is None else self.checksum
        return tensor

    def _unwritten(self) -> Any:
        """Its tensor, unless PyTorch itself knows of a write."""
        tensor = None if self._array is None else self._array.tensor
        if tensor is None or self._version is None:
            return tensor
        if version_of(tensor) == self._version and has_memory(tensor):
            return tensor
        self.give_up(NOT_KEPT)
        return None


class _Block:
    """A piece of memory, until the next write to it."""

    __slots__ = ("__weakref__", "aliases", "allocation")

    def __init__(self, size: int) -> None:
        self.aliases: weakref.WeakSet[Alias] = weakref.WeakSet()
        self.allocation = id(self), size


_blocks = weakref.WeakValueDictionary[int, _Block]()  # by storage


def _block_of(tensor: Any) -> _Block:
    key = private.storage_key(tensor)
    block = _blocks.get(key)
    if block is None:
        block = _blocks[key] = _Block(tensor.untyped_storage().nbytes())
    return block


def _checksum_of(tensor: Any) -> int:
    raw = host_view(tensor).ravel(order="K").view(np.uint8)
    words = raw[: raw.size // 8 * 8].view(np.uint64)
    return int(words.sum()) + int(raw[words.nbytes :].sum())


def version_of(tensor: Any) -> int:
    try:
        version: int = private.version_of(tensor)
    except RuntimeError:  # it was made in inference mode
        return -1
    return version


def is_exposed(tensor: Any) -> bool:
    """Whether NumPy, a file or another process may have its memory too."""
    try:
        return bool(tensor.is_cpu and not tensor.untyped_storage().resizable())
    except RuntimeError:  # it has no storage
        return False


def allocations_of(tensors: Iterable[Any]) -> set[tuple[int, int]]:
    """As a log counts the aliases of their memory, where there are any."""
    blocks = map(_blocks.get, map(private.storage_key, tensors)) if _blocks else ()
    return {block.allocation for block in blocks if block is not None}


def bytes_of(tensor: Any) -> bytes:
    """A copy of a small, ordinary tensor on the CPU, row by row. Any other gives none."""
    try:
        size = tensor.nbytes
        if size <= _MOST_COPIED_AT_ONCE and tensor.is_cpu and not tensor.is_neg():
            own = tensor if tensor.is_contiguous() else tensor.detach().contiguous()
            if (address := own.data_ptr()) and own.dtype in NUMPY_DTYPES:
                return _MEMORY[address : address + size]  # type: ignore[no-any-return]
    except RuntimeError:  # it is sparse or nested
        pass
    return b""


def hold(tensor: Any, affordable: float = float("inf")) -> Held:
    """Its numbers, for good. No more than `affordable` bytes are copied now."""
    if (raw := bytes_of(tensor)) and not tensor.is_nested:
        return ndarray(tensor.shape, NUMPY_DTYPES[tensor.dtype], raw)
    own = readable(tensor)
    if own is None:
        return NOT_KEPT
    if not own.numel():
        return own.cpu().clone().numpy() if own.is_cpu else TorchArray(own)
    # Weights are often mapped from a file, and a checksum of them is quicker than a copy.
    is_shared = is_exposed(own)
    is_part = 4 * own.nbytes < own.untyped_storage().nbytes()
    if is_part or (is_shared and not isinstance(tensor, torch.nn.Parameter)):
        if own.nbytes > affordable:
            return NOT_KEPT
        own, is_shared = own.clone(), False
    return Alias(own, is_shared)


class Writes:
    """When each piece of memory was last written to, which `_version` does not always tell."""

    def __init__(self) -> None:
        self.count = 0
        self._latest: dict[int, tuple[int, int, Site | None]] = {}  # a count, an order, a site
        self._forgotten = 0  # up to this count, anything may have been written

    def forget(self) -> None:
        """The program may write, or may have written, to anything."""
        self.count += 1
        self._latest, self._forgotten = {}, self.count

    def since(self, tensor: Any, count: int) -> bool:
        if count == self.count:
            return False
        return (
            count < self._forgotten
            or self._latest.get(private.storage_key(tensor), _NEVER)[0] > count
        )

    def last(self, tensor: Any) -> tuple[int, Site | None]:
        """When, on the calls' clock, and where its memory was last written to."""
        return self._latest.get(private.storage_key(tensor), _NEVER)[1:]

    def announce(
        self,
        tensors: Iterable[Any],
        room: int,
        *,
        is_partial: bool = False,
        site: Site | None = None,
    ) -> None:
        """These are about to be written to. Up to `room` bytes of them may be copied."""
        if len(self._latest) > _MOST_WRITES:
            self.forget()
        self.count += 1
        write = self.count, next(clock), site
        aliases, has_blocks = list[Alias](), bool(_blocks)
        for tensor in tensors:
            self._latest[key := private.storage_key(tensor)] = write
            if has_blocks and (block := _blocks.pop(key, None)) is not None:
                aliases += block.aliases
        for alias in aliases if is_partial else ():
            if not alias.is_wanted:  # as of a replay buffer: a copy would cost more than the write
                alias.give_up(NOT_KEPT)
        if aliases:
            _settle(aliases, room)


writes = Writes()


def _settle(aliases: Sequence[Alias], room: int) -> None:
    for alias in sorted(aliases, key=lambda each: each.nbytes):
        room -= alias.nbytes
        try:
            if room >= 0:
                alias.copy()
            else:
                alias.give_up(alias.summary())
        except (MemoryError, torch.cuda.OutOfMemoryError):  # looking on must not end a run
            alias.give_up(NOT_KEPT)


def settle_all(room: int) -> None:
    """Nobody will announce the next writes."""
    aliases = [alias for block in list(_blocks.values()) for alias in block.aliases]
    shared = [alias for alias in aliases if alias.nbytes and not alias.is_private]
    for key in [key for key, block in _blocks.items() if not block.aliases.isdisjoint(shared)]:
        del _blocks[key]
    _settle(shared, room)


class Keeper:
    """Gives one Pass arrays on the host that nothing will change, and summaries of the rest."""

    def __init__(self) -> None:
        self._room = _MOST_COPIED_FOR_A_PASS

    def __call__(self, held: Held, device: Device) -> tuple[Held, Device]:
        if type(held) is TorchArray:
            return device._backend.download(held), CPU
        if type(held) is not Alias:
            return held, CPU
        array = held.fetch()
        if array is None:
            return held.spare, CPU
        if device is CPU and held.is_private:
            return array, CPU
        if array.nbytes > self._room:
            return held.summary(), CPU
        self._room -= array.nbytes
        return (array.copy(order="K") if device is CPU else device._backend.download(array)), CPU
