"""The GPUs: how many there are, their memory, and a simulation for machines that have none."""

from __future__ import annotations

import dataclasses
import time
from typing import TYPE_CHECKING

from adept.backend.devices import CPU, Device, DeviceLike
from adept.backend.gpu import discovery
from adept.backend.gpu.usage import OutOfMemoryError, Traffic
from adept.compat.cuda import amp
from adept.tensors.creation.generator import seed_gpus

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

__all__ = [
    "Event", "OutOfMemoryError", "Traffic", "amp", "current_device", "device_count", "empty_cache",
    "get_device_name", "is_available", "is_bf16_supported", "is_simulated", "manual_seed",
    "manual_seed_all", "max_memory_allocated", "memory_allocated", "reset_max_memory_allocated",
    "reset_peak_memory_stats", "set_device", "simulate", "synchronize", "traffic",
]  # fmt: skip


class simulate:
    """Switch on `count` simulated GPUs, each with room for `memory_limit` bytes if one is given.

    They take the place of any real ones. Values are computed by NumPy, under a GPU's rules.
    `simulate(0)` switches them off, and `with simulate():` does so at the end of the block.
    Setting ADEPT_SIMULATE_GPUS=2 in the environment is like calling `simulate(2)` first.
    """

    def __init__(self, count: int = 1, *, memory_limit: int | None = None) -> None:
        _check_amount("count", count)
        if memory_limit is not None:
            _check_amount("memory_limit", memory_limit)
        self._before = discovery.simulation(), discovery.selection.index
        self._count = count
        discovery.set_simulation(discovery.Simulation(count, memory_limit))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        simulation, selected = self._before
        discovery.set_simulation(simulation)
        discovery.selection.index = selected

    def __repr__(self) -> str:
        return f"<simulated GPUs: {self._count}>"


def is_simulated() -> bool:
    """Whether the GPUs are simulated ones."""
    return discovery.simulation().gpus > 0


def is_available() -> bool:
    """Whether there is a GPU to use, real or simulated. If not, `.cuda()` will say why."""
    return discovery.count() > 0


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether there is a GPU. Any can hold bfloat16, since ops on it compute in float32."""
    return is_available()


def device_count() -> int:
    """The number of GPUs; 0 without CuPy or a driver."""
    return discovery.count()


def current_device() -> int:
    """The index of the GPU that a bare "cuda" means in this thread."""
    return _backend(None).index


def set_device(device: DeviceLike) -> None:
    """Choose the GPU that a bare "cuda" means in this thread."""
    discovery.selection.index = _backend(device).index


def get_device_name(device: DeviceLike | None = None) -> str:
    """The model of a GPU; by default, of the current one."""
    return _backend(device).name()


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait until a GPU has finished its work. Call it before reading a clock."""
    _backend(device).synchronize()


class Event:
    """A moment in a GPU's work, for timing. There is one stream, and `record` waits for it."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._time: float | None = None

    def record(self) -> None:
        """Note the time at which the current GPU finishes what it has been given."""
        synchronize()
        self._time = time.perf_counter()

    def synchronize(self) -> None:
        """Returns at once, since `record` has waited."""

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if self._time is None or end_event._time is None:
            raise RuntimeError("elapsed_time needs record() to have been called on both events.")
        return 1000 * (end_event._time - self._time)


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes that arrays take up on a GPU, each rounded up to 512. With no GPU it is 0."""
    return _backend(device).allocated_bytes() if is_available() else 0


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The most that `memory_allocated` has been since `reset_peak_memory_stats`."""
    return max(_backend(device).peak_bytes, memory_allocated(device)) if is_available() else 0


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Start `max_memory_allocated` again from what is in use now."""
    backend = _backend(device)
    backend.peak_bytes = backend.allocated_bytes()


reset_max_memory_allocated = reset_peak_memory_stats


def empty_cache() -> None:
    """Give back to the driver the memory that is only being kept for reuse."""
    for index in range(discovery.count()):
        discovery.backend(index).empty_cache()


def traffic(device: DeviceLike | None = None) -> Traffic:
    """The copies to and from a GPU so far, and the waits for it. Subtract an earlier reading."""
    return dataclasses.replace(_backend(device).traffic)


def manual_seed(seed: int) -> None:
    """Seed the random numbers of the current GPU, if there is one, and not those of the CPU."""
    seed_gpus([current_device()] if is_available() else [], seed)


def manual_seed_all(seed: int) -> None:
    """Seed the random numbers of every GPU, and not those of the CPU."""
    seed_gpus(range(device_count()), seed)


def _backend(spec: DeviceLike | None) -> GpuBackend:
    device = Device("cuda" if spec is None else spec)
    if device is CPU:
        raise ValueError("Expected a GPU, such as 0 or 'cuda:0', but got the CPU.")
    return discovery.backend(discovery.selection.index if device.index is None else device.index)


def _check_amount(name: str, amount: object) -> None:
    if type(amount) is not int:
        raise TypeError(f"{name} must be an int, not {type(amount).__name__}.")
    if amount < 0:
        raise ValueError(f"{name} cannot be negative, and it is {amount}.")
