"""Devices: their names, and the backend that serves each."""

from __future__ import annotations

import gc
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, cast

from adept.backend.base import Array, Backend, Call
from adept.backend.cpu import CpuBackend
from adept.backend.gpu import discovery

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend


class Device:
    """Where a tensor lives: `device("cpu")`, `device("cuda")` or `device("cuda:1")`.

    Inside `with device:`, it is where new tensors go.
    """

    __slots__ = ("_backend", "index", "type")
    _known: ClassVar[dict[tuple[str, int | None], Device]] = {}

    type: str
    index: int | None
    _backend: Backend  # set by `resolve_device`, so every tensor's device has one

    def __new__(cls, type: str | int | Device, index: int | None = None) -> Device:
        # One object per device, so that `apply` can compare them with `is`.
        key = _parse(type, index)
        if key not in cls._known:
            device = super().__new__(cls)
            device.type, device.index = key
            cls._known.setdefault(key, device)
        return cls._known[key]

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __enter__(self) -> Device:
        defaults.entered = (*defaults.entered, self)
        return self

    def __exit__(self, *exception: object) -> None:
        defaults.entered = defaults.entered[:-1]

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.type, self.index)

    @property
    def simulated(self) -> bool:
        """Whether this GPU is only simulated."""
        return hasattr(self, "_backend") and self._backend.simulated

    @property
    def label(self) -> str:
        """The name to show to people."""
        return f"{self} (simulated)" if self.simulated else str(self)


DeviceLike: TypeAlias = Device | str | int


def _parse(spec: DeviceLike, index: int | None) -> tuple[str, int | None]:
    text = f"cuda:{spec}" if type(spec) is int else str(spec)
    if index is not None:
        text = f"{text.removesuffix(':0')}:{index}"
    match = re.fullmatch(r"(cpu)(?::0)?|(cuda)(?::(\d+))?", text)
    if match is None:
        raise RuntimeError(f"Unknown device {text!r}. Use 'cpu', 'cuda' or 'cuda:<index>'.")
    return match[1] or match[2], None if match[3] is None else int(match[3])


CPU = Device("cpu")
CPU._backend = CpuBackend()


class _Defaults(threading.local):
    chosen = CPU
    entered: tuple[Device, ...] = ()


defaults = _Defaults()


def resolve_device(spec: DeviceLike | None) -> Device:
    """The usable device that a `device=` argument means."""
    if spec is None:
        spec = defaults.entered[-1] if defaults.entered else defaults.chosen
    if spec is CPU:
        return CPU
    device = spec if type(spec) is Device else Device(spec)
    if device.type == "cpu":
        return device
    index = device.index
    if index is None:
        index = discovery.selection.index
        device = Device(index)
    backend = discovery.backend(index)
    if getattr(device, "_backend", backend) is not backend:
        _check_vacant(device)
    device._backend = backend
    return device


def _check_vacant(device: Device) -> None:
    """One name cannot serve a real and a simulated GPU at once."""
    gc.collect()
    if cast("GpuBackend", device._backend).allocated_bytes():
        raise RuntimeError(
            f"{device.label} still holds tensors, so it cannot change between real and simulated. "
            "Delete them or move them to the CPU first."
        )


def run_each(calls: Sequence[tuple[Device, Call]]) -> list[Sequence[Array]]:
    """`Backend.run_each`, for calls on any devices."""
    found = {device: iter(device._backend.run_each(own)) for device, own in _by_device(calls)}
    return [next(found[device]) for device, _ in calls]


def sum_each(calls: Sequence[tuple[Device, Call]]) -> list[tuple[Array, Device]]:
    """`Backend.sum_each`, for calls on any devices."""
    return [(x, device) for device, own in _by_device(calls) for x in device._backend.sum_each(own)]


def _by_device(calls: Sequence[tuple[Device, Call]]) -> list[tuple[Device, list[Call]]]:
    devices = dict.fromkeys(device for device, _ in calls)
    return [(device, [call for home, call in calls if home is device]) for device in devices]


def transfer(array: Array, source: Device, target: Device) -> Array:
    return array if source is target else target._backend.receive(array, source._backend)
