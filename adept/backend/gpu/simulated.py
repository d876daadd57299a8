"""A GPU for machines that have none: the same code runs above it as above CuPy."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adept.backend.array_api import FUNCTIONS, UFUNCS
from adept.backend.base import Array, Backend, HostArray, Shape
from adept.backend.cpu import QUIET, CpuBackend
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.fusion import lazy_aware
from adept.backend.gpu.kernels import Kernel
from adept.backend.gpu.simulated_array import (
    Allocation,
    NotOnGpuError,
    SimulatedArray,
    call,
    call_indexed,
    check_arrays,
    check_elementwise,
    current,
    refuse_wrapping,
)
from adept.backend.gpu.usage import OutOfMemoryError

_BLOCK = 512  # CuPy's memory pool hands out multiples of this
_FROM_A_SHAPE = ("empty", "full", "ones", "zeros")
_NEED_NO_ARRAY = (*_FROM_A_SHAPE, "arange", "asarray", "einsum", "eye")
_JOINING = ("concatenate", "stack")


def _waits(name: str, args: tuple[Any, ...]) -> int:
    """How often CuPy's function makes the host wait, for a size or for a solver's status."""
    if name == "solve":
        return 1 if max(args[0].ndim, args[1].ndim) > 2 else 2
    return {"nonzero": 1, "inv": 2, "cholesky": 1}.get(name, 0)


def _gpu() -> SimulatedBackend:
    gpu = current.get()
    if gpu is None:
        raise NotOnGpuError("Array functions must run inside backend.run, which selects the GPU.")
    return gpu


def _function(name: str) -> Callable[..., Any]:
    function = getattr(CpuBackend.xp, name)

    def elementwise(*args: Any, **kwargs: Any) -> Any:
        check_elementwise(name, *args)
        return call(name, function, *args, **kwargs)

    def general(*args: Any, **kwargs: Any) -> Any:
        if name in _JOINING:
            check_arrays(name, *args[0])
        elif name not in _NEED_NO_ARRAY:
            check_arrays(name, args[0])
        elif name in _FROM_A_SHAPE:  # fail before the host tries to fill it
            count = math.prod(args[0]) if isinstance(args[0], tuple | list) else args[0]
            _gpu().check_room(count * np.dtype(kwargs.get("dtype") or bool).itemsize)
        if name == "repeat" and not isinstance(args[1], int):
            raise TypeError("repeat takes one count: CuPy 14.0 refuses an array of them.")
        waits = _waits(name, args)
        if waits and args[0].size:
            _gpu().traffic.syncs += waits
        try:
            return call(name, function, *args, **kwargs)
        except IndexError as error:
            if name.startswith("take") and not isinstance(error, np.exceptions.AxisError):
                refuse_wrapping(name, error)
            raise

    return elementwise if name in UFUNCS or name == "where" else general


def _asarray(data: Any, *args: Any, **kwargs: Any) -> Any:
    if type(data) is SimulatedArray:
        return call("asarray", np.asarray, data, *args, **kwargs)
    return _gpu().upload(np.asarray(data, *args, **kwargs))


def _add_at(target: Array, index: Any, values: Any) -> None:
    call_indexed("add_at", np.add.at, target, index, values)


def _to_host(array: Array) -> HostArray:
    return _gpu().download(array)


class SimulatedBackend(GpuBackend):
    simulated = True
    array_type = SimulatedArray
    runs_cuda = False  # that would take a compiler, so each op runs its own `forward`
    xp = lazy_aware(
        **{name: _function(name) for name in FUNCTIONS}
        | {"asarray": _asarray, "add_at": _add_at, "to_host": _to_host}
    )

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.memory_limit: int | None = None
        self._allocated = 0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):  # another thread may hold it at that moment
            os.register_at_fork(after_in_child=self._renew_lock)
        self._context = QUIET.copy()
        self._context.run(current.set, self)

    def _renew_lock(self) -> None:
        self._lock = threading.RLock()  # reentrant: the collector may free an array at any time

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return self._context.copy().run(function, self.xp, *args)
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            raise self.out_of_memory(f"the host that holds it is full ({error})") from None

    def launch(self, kernel: Kernel, inputs: Sequence[Any]) -> Sequence[Array]:
        outputs: Sequence[Array] = call("kernel", kernel.evaluate, CpuBackend.xp, inputs)
        return outputs

    def launch_sum(self, kernel: Kernel, inputs: Sequence[Any], axis: Any, keepdims: bool) -> Array:
        def total(inputs: Sequence[Any]) -> HostArray:
            return np.asarray(
                kernel.evaluate(CpuBackend.xp, inputs)[0].sum(axis, keepdims=keepdims)
            )

        return call("kernel", total, inputs)

    def launch_source(
        self, source: str, name: str, blocks: Shape, threads: Shape, arguments: Sequence[bytes]
    ) -> None:
        raise NotImplementedError(f"A simulated GPU cannot run {name}. Ask `runs_cuda` first.")

    def address(self, array: Array) -> int:
        check_arrays("a kernel", array)
        if array._allocation.gpu is not _gpu():
            raise NotOnGpuError(f"A kernel on cuda:{_gpu().index} was given {array!r}.")
        return int(array._data.ctypes.data)

    def strides(self, array: Array) -> Shape:
        return tuple([stride // array.itemsize for stride in array._data.strides])

    def upload(self, host: HostArray) -> Array:
        if not isinstance(host, np.ndarray | np.generic):
            raise NotOnGpuError(f"upload takes a NumPy array, not {type(host).__name__}.")
        array = self.adopt(host)
        self.count_upload(array.nbytes)
        return array

    def adopt(self, host: HostArray) -> Array:
        data = np.array(host, order="C")
        return SimulatedArray(data, Allocation(self, data))

    def download(self, array: Array) -> HostArray:
        host = np.array(self._data_of(array), order="C")
        self.count_download(host.nbytes)
        return host

    def receive(self, array: Array, source: Backend) -> Array:
        if not isinstance(source, SimulatedBackend):
            return super().receive(array, source)
        out = self.adopt(source._data_of(array))
        self.count_peer_copy(out.nbytes)
        return out

    def _data_of(self, array: Array) -> HostArray:
        check_arrays("a copy from a GPU", array)
        if array._allocation.gpu is not self:
            raise NotOnGpuError(f"cuda:{self.index} cannot send {array!r}.")
        data: HostArray = array._data
        return data

    def allocation(self, array: Array) -> tuple[int, int]:
        return id(array._allocation), array._allocation.owner.nbytes

    def from_dlpack(self, source: Any) -> Array:
        raise BufferError(
            "This array is on a real GPU, but the GPUs are being simulated. "
            "Call adept.cuda.simulate(0), or move the array to the host first."
        )

    def name(self) -> str:
        return "Simulated GPU"

    def allocated_bytes(self) -> int:
        return self._allocated

    def check_room(self, nbytes: int) -> None:
        if self.memory_limit is not None and self._allocated + nbytes > self.memory_limit:
            raise self.out_of_memory(
                f"{nbytes:,} bytes were asked for, with {self._allocated:,} of "
                f"{self.memory_limit:,} in use"
            )

    def reserve(self, nbytes: int) -> int:
        """Take room for an array, and return how much that was."""
        nbytes = -(-nbytes // _BLOCK) * _BLOCK
        with self._lock:
            self.check_room(nbytes)
            self._allocated += nbytes
            self.peak_bytes = max(self.peak_bytes, self._allocated)
        return nbytes

    def release(self, nbytes: int) -> None:
        with self._lock:
            self._allocated -= nbytes
