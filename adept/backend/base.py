"""The seam between the engine and an array library."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy, CuPy or simulated array
ArrayModule: TypeAlias = Any  # the functions of `array_api.FUNCTIONS`, for one kind of array
HostArray: TypeAlias = np.ndarray[Any, Any]
Shape: TypeAlias = tuple[int, ...]
Call: TypeAlias = tuple[Callable[..., Any], Sequence[Array]]


class Backend(ABC):
    """The arrays of one device."""

    xp: ArrayModule
    simulated = False
    runs_cuda = False  # whether it can run the kernels that are written by hand

    @abstractmethod
    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call `function(xp, *args)` on this device, with floating-point warnings off.

        All array arithmetic goes through here.
        """

    def run_fused(self, function: Callable[..., Any], *args: Any) -> Any:
        """`run`. A GPU joins the elementwise steps into few kernels: see `fusion`."""
        return self.run(function, *args)

    def run_each(self, calls: Sequence[Call]) -> list[Sequence[Array]]:
        """`run` for each function and its arrays. A GPU makes few launches of all: see `foreach`.

        A function takes only elementwise steps, and gives a tuple of arrays like its first. The
        others that it takes are of that shape too, or 0-d.
        """
        return [self.run(function, *arrays) for function, arrays in calls]

    def sum_each(self, calls: Sequence[Call]) -> list[Array]:
        """Some 0-d arrays that add up to all that `run_each` would give, for one result a call."""
        return [self.run(_total, function, *arrays) for function, arrays in calls]

    def run_kernel(self, op: Any, operands: list[Any]) -> Any:
        """The results of `op.forward` by a GPU's hand-written kernels, or None if it has none."""
        return None

    @abstractmethod
    def upload(self, host: HostArray) -> Array:
        """The one way to the device. The result may share memory with `host`."""

    @abstractmethod
    def download(self, array: Array) -> HostArray:
        """The one way to the host. The result may share memory with `array`."""

    @abstractmethod
    def allocation(self, array: Array) -> tuple[int, int]:
        """The identity and size in bytes of the memory that `array` keeps alive."""

    @abstractmethod
    def from_dlpack(self, source: Any) -> Array:
        """Another library's array, which is on this device, in the same memory."""

    def receive(self, array: Array, source: Backend) -> Array:
        """Another device's array. It comes through the host, unless two GPUs can do without."""
        return self.upload(source.download(array))

    def adopt(self, host: HostArray) -> Array:
        """`upload`, for what a real GPU would have made itself, and so not counted as traffic."""
        return self.upload(host)

    def copy(self, array: Array) -> Array:
        """A C-contiguous copy that nobody else holds."""
        return self.run(lambda xp: array.copy(order="C"))

    def compact(self, array: Array) -> Array:
        """`array`, or a copy if it would keep much more memory alive than its own."""
        return self.copy(array) if self.allocation(array)[1] > 2 * array.nbytes else array

    def cast(self, array: Array, dtype: np.dtype[Any]) -> Array:
        return array if array.dtype == dtype else self.run(lambda xp: array.astype(dtype))


def _total(xp: ArrayModule, function: Callable[..., Any], *arrays: Array) -> Array:
    return function(xp, *arrays)[0].sum()


@functools.lru_cache(maxsize=256)
def broadcast_axes(shape: Shape, broadcast: Shape) -> tuple[int, ...]:
    """The axes of `broadcast` along which `shape` was repeated to reach it."""
    added = len(broadcast) - len(shape)
    return tuple(
        axis for axis, size in enumerate(broadcast) if axis < added or shape[axis - added] != size
    )
