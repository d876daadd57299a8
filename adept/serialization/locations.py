"""Which device a loaded tensor goes to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from adept.backend.array_files import CheckpointError
from adept.backend.devices import CPU, Device, DeviceLike, resolve_device
from adept.tensors.creation.filled import zeros

MapLocation: TypeAlias = DeviceLike | Mapping[Any, DeviceLike] | Callable[[Any, str], Any] | None


class Locations:
    def __init__(self, map_location: MapLocation) -> None:
        self._move: Callable[[str], DeviceLike]
        if isinstance(map_location, Mapping):
            moves = {_name(old): Device(new) for old, new in map_location.items()}
            self._move = lambda saved_on: moves.get(saved_on, saved_on)
        elif callable(map_location):  # PyTorch's takes a storage, and returns it where it is to be
            self._move = lambda old: getattr(map_location(zeros(0, device=CPU), old), "device", old)
        else:
            target = None if map_location is None else resolve_device(map_location)
            self._move = lambda saved_on: target or saved_on

    def device_for(self, what: str, saved_on: str) -> Device:
        try:
            return resolve_device(self._move(saved_on))
        except RuntimeError as error:
            raise CheckpointError(
                f"{what} was saved from {saved_on:.40}. To load it without that device, "
                f"pass map_location='cpu'. {error}"
            ) from None


def _name(device: Any) -> str:
    """A file from PyTorch may name one that adept lacks, such as "mps:0"."""
    return str(Device(device) if device == "cpu:0" or isinstance(device, int) else device)
