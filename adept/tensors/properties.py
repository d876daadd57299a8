"""A tensor's shape, device and dtype as one value."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from adept.backend.devices import CPU, Device, DeviceLike
from adept.backend.dtypes import DType, check_dtype, float32
from adept.tensors.core import Size


def numbered(device: DeviceLike, device_id: int) -> Device:
    """The device that a kind and an id mean together, such as "cuda" and 1."""
    named = Device(device)
    if type(device_id) is not int or device_id < 0:
        raise ValueError(f"device_id is an integer from 0 up, not {device_id!r}.")
    if named.index not in (None, device_id):
        raise ValueError(f"device_id={device_id} contradicts the device {named}.")
    return Device(named.type, device_id)


@dataclass(frozen=True, init=False)
class TensorProperties:
    """All that describes a tensor but its values. `tensor.properties()` gives one."""

    shape: Size
    device: Device  # the kind alone: `device_t.CPU` or `device_t.GPU`
    dtype: DType
    device_id: int

    def __init__(
        self,
        shape: Iterable[int],
        device: DeviceLike = CPU,
        dtype: DType = float32,
        device_id: int = 0,
    ) -> None:
        shape = Size(shape)
        if min(shape, default=0) < 0:
            raise ValueError(f"A tensor's sizes cannot be negative: {list(shape)}.")
        place = numbered(device, device_id or Device(device).index or 0)
        kind, dtype = Device(place.type), check_dtype(dtype)
        vars(self).update(shape=shape, device=kind, dtype=dtype, device_id=place.index or 0)


def device_of(props: TensorProperties) -> Device:
    """The device with its id, such as `cuda:1`."""
    return numbered(props.device, props.device_id)


def check_properties(props: object) -> TensorProperties:
    if not isinstance(props, TensorProperties):
        raise TypeError(f"Expected TensorProperties, not {type(props).__name__}.")
    return props
