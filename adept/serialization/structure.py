"""Splitting a nested checkpoint into named arrays and a JSON description, and joining them again.

In the description, None, numbers, strings and lists stand for themselves. Anything else is an
object with one key that names its kind, such as {"tuple": [0.9, 0.999]}.
"""

from __future__ import annotations

import base64
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import Device, DeviceLike, resolve_device
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.nn.modules.module import Module
from adept.nn.parameter import Parameter
from adept.serialization.arrays import CheckpointError
from adept.tensors.core import Size, new_leaf
from adept.tensors.tensor import Tensor

MapLocation: TypeAlias = DeviceLike | Mapping[Any, DeviceLike] | None
Keys: TypeAlias = tuple[Any, ...]  # the way from the checkpoint to one of its parts

_COLLECTIONS = {"size": Size, "tuple": tuple, "set": set}
_MAPPINGS = {"ordered_dict": OrderedDict, "dict": dict}
_DEEPEST = 100


class Flattener:
    def __init__(self) -> None:
        self.arrays: dict[str, HostArray] = {}

    def flatten(self, obj: Any, keys: Keys) -> Any:
        """The description of `obj`. Its arrays are added to `arrays`."""
        if len(keys) > _DEEPEST:
            raise ValueError(f"The checkpoint contains itself, or is over {_DEEPEST} levels deep.")
        if isinstance(obj, np.generic):
            obj = obj.item()
        if obj is None or isinstance(obj, bool | int | float | str):
            return obj
        if isinstance(obj, Tensor):
            return {"tensor": self._tensor(obj, keys)}
        if isinstance(obj, np.ndarray) and obj.dtype.kind in "biuf" and obj.itemsize <= 8:
            return {"array": self._add(obj, keys)}
        if isinstance(obj, Mapping):
            pairs = [[self.flatten(x, (*keys, key)) for x in (key, obj[key])] for key in obj]
            return {"ordered_dict" if isinstance(obj, OrderedDict) else "dict": pairs}
        if isinstance(obj, list | tuple | set):
            items = [self.flatten(item, (*keys, at)) for at, item in enumerate(obj)]
            kinds = [kind for kind, cls in _COLLECTIONS.items() if isinstance(obj, cls)]
            return {kinds[0]: items} if kinds else items
        if isinstance(obj, bytes):
            return {"bytes": base64.b64encode(obj).decode()}
        if isinstance(obj, DType):
            return {"dtype": obj.name}
        if isinstance(obj, Device):
            return {"device": str(obj)}
        raise TypeError(_cannot_save(obj, keys))

    def _tensor(self, tensor: Tensor, keys: Keys) -> dict[str, Any]:
        return {
            "name": self._add(tensor._device._backend.download(tensor._read()), keys),
            "device": str(tensor.device),
            "requires_grad": tensor.requires_grad,
            "parameter": isinstance(tensor, Parameter),
        }

    def _add(self, array: HostArray, keys: Keys) -> str:
        # A state dict's keys become the names as they are, so other libraries can read the file.
        name = ".".join(map(str, keys)) if keys else "tensor"
        while name in self.arrays or name == "__metadata__":
            name += "'"
        self.arrays[name] = np.asarray(array, order="C")  # the library ignores strides
        return name


def _cannot_save(obj: object, keys: Keys) -> str:
    where = f" at checkpoint{''.join(f'[{key!r}]' for key in keys)}" if keys else ""
    advice = "Convert it to tensors, numbers, strings, lists or dicts."
    if isinstance(obj, Module) or hasattr(obj, "state_dict"):
        advice = "Save its .state_dict() instead."
    return f"The {type(obj).__name__}{where} cannot be saved: checkpoints hold no code. {advice}"


class Rebuilder:
    def __init__(self, arrays: dict[str, HostArray], map_location: MapLocation) -> None:
        self._arrays = arrays
        self._moves: dict[Device, Device] = {}
        self._target: Device | None = None
        if isinstance(map_location, Mapping):
            self._moves = {Device(old): Device(new) for old, new in map_location.items()}
        elif callable(map_location):
            raise TypeError("map_location takes a device such as 'cpu', or a dict of devices.")
        elif map_location is not None:
            self._target = resolve_device(map_location)

    def rebuild(self, description: Any) -> Any:
        if isinstance(description, list):
            return [self.rebuild(item) for item in description]
        if not isinstance(description, dict):
            return description
        ((kind, content),) = description.items()
        if kind in _COLLECTIONS or kind in _MAPPINGS:
            return {**_COLLECTIONS, **_MAPPINGS}[kind](self.rebuild(content))
        readers: dict[str, Any] = {
            "tensor": self.tensor,
            "array": lambda name: self._arrays[name].copy(),
            "bytes": base64.b64decode,
            "dtype": lambda name: from_numpy_dtype(np.dtype(name)),
            "device": Device,
        }
        return readers[kind](content)

    def tensor(self, description: dict[str, Any]) -> Tensor:
        name = description["name"]
        array, saved_on = self._arrays[name], Device(description.get("device", "cpu"))
        try:
            from_numpy_dtype(array.dtype)
        except TypeError as error:
            raise CheckpointError(f"{name!r} cannot be loaded: {error}") from None
        try:
            device = self._target or resolve_device(self._moves.get(saved_on, saved_on))
        except RuntimeError as error:
            raise CheckpointError(
                f"{name!r} was saved from {saved_on}. To load it without that device, pass "
                f"map_location='cpu'. {error}"
            ) from None
        tensor = new_leaf(device._backend.upload(array), device)
        if description.get("parameter"):
            return Parameter(tensor, description["requires_grad"])
        return tensor.requires_grad_(description.get("requires_grad", False))
