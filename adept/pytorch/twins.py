"""What adept knows about PyTorch's tensors and modules, without touching or holding them."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from numpy import ndarray

from adept.backend.devices import CPU
from adept.graph.sites import Site
from adept.graph.values import Held, Identity, Value, births
from adept.nn.modules.tree import ModulePlace, is_held_at, move_into
from adept.pytorch import private
from adept.pytorch.arrays import kind_of
from adept.pytorch.backlog import backlog
from adept.pytorch.devices import device_of
from adept.records.ops import LOSS_SCALE
from adept.records.scopes import Place


class Reference(weakref.ref[Any]):
    """One of adept's own, to a tensor."""

    __slots__ = ("key",)
    key: int


class Twin(Identity):
    """A tensor's identity, and the version of it that was seen last."""

    __slots__ = ("checksum", "held", "is_exposed", "logs", "stamp", "value", "writes")

    def __init__(self, tensor: Any, site: Site | None = None) -> None:
        self.refer_to(tensor)
        self.site, self.born = site, next(births)
        self.is_parameter = type(tensor) is not torch.Tensor and isinstance(
            tensor, torch.nn.Parameter
        )
        self.name = self.place = self.accumulation = None
        self.grad_was_read = self.is_exposed = False
        self.value: Value | None = None
        self.held: weakref.ref[Held] | None = None  # only logs keep it alive
        self.stamp: object = None  # with `writes`, it tells whether those two are still true
        self.writes = -1
        self.checksum: int | None = None  # of a large weight that NumPy may write to
        self.logs: tuple[Any, ...] = ()  # that have the call which made it

    def refer_to(self, tensor: Any) -> None:
        reference = self.tensor = Reference(tensor, _bury)
        reference.key = id(tensor)
        _twins[reference.key] = self


_twins: dict[int, Twin] = {}
find_twin = _twins.get  # takes the tensor's id; while recording, none is parked
_parked: dict[int, Twin] = {}  # whose tensors may have died, and left their ids to others
fills = weakref.WeakKeyDictionary[Any, Site | None]()  # by storage, where it was set to one number


def _bury(reference: Any, twins: dict[int, Twin] = _twins) -> None:
    twin = twins.pop(reference.key, None)
    if twin is not None:
        twin.value, twin.logs = None, ()  # the value refers back to it


def twin_of(tensor: Any) -> Twin:
    if (twin := _twins.get(id(tensor))) is not None:
        return twin
    backlog.give_twin(tensor)
    twin = _twins.get(id(tensor)) or _parked.get(id(tensor))
    return twin if twin is not None and twin.tensor() is tensor else Twin(tensor)


def park_members(module: Any) -> None:
    """Drop the weak references to its tensors and their gradients."""
    for table in ("_parameters", "_buffers"):
        members = vars(module).get(table)  # a scripted module's is no dict
        for name, tensor in list(members.items()) if isinstance(members, dict) else ():
            if (twin := _twins.pop(id(tensor), None)) is not None:
                twin.tensor = partial(_member, weakref.ref(module), table, name, id(tensor))
                twin.logs, _parked[id(tensor)] = (), twin
            grad = tensor.grad if isinstance(tensor, torch.nn.Parameter) else None
            if (twin := _twins.pop(id(grad), None)) is not None:
                twin.tensor, twin.value, twin.logs = gone, None, ()


def _member(module: weakref.ref[Any], table: str, name: str, key: int) -> Any:
    tensor = getattr(module(), table, {}).get(name)
    return tensor if id(tensor) == key else None


def gone() -> None:
    """In place of a reference."""


def unpark_all() -> None:
    while _parked:
        twin = _parked.popitem()[1]
        if (tensor := twin.tensor()) is None:
            twin.tensor, twin.value = gone, None
        else:
            twin.refer_to(tensor)


def all_twins() -> list[Twin]:
    return [*_twins.values(), *_parked.values()]


def name_scale(scaler: Any) -> None:
    """So that the diagnoses know a GradScaler's factor from any other."""
    if scaler.is_enabled() and (scale := private.scale_of(scaler)) is not None:
        twin_of(scale).name = LOSS_SCALE


def live_tensors() -> list[Any]:
    tensors = (twin.tensor() for twin in list(_twins.values()))
    return [tensor for tensor in tensors if tensor is not None]


def new_value(like: Any, requires_grad: bool, twin: Twin | None, held: Held = None) -> Value:
    """For a tensor, or a node's description of one. A copy of its numbers is quicker to ask."""
    if type(held) is ndarray:
        return Value(held, CPU, requires_grad, twin)
    return Value(kind_of(like), device_of(like.device), requires_grad, twin)


_places: dict[int, ModulePlace] = {}  # by id, since a module may define equality
find_place = _places.get


def known_modules() -> list[Any]:
    modules = (place.module() for place in list(_places.values()))
    return [module for module in modules if module is not None]


def place_of(module: Any) -> ModulePlace:
    place = _places.get(id(module))
    if place is None:
        place = _places[id(module)] = ModulePlace(module)
        weakref.finalize(module, _places.pop, id(module), None)
    return place


def name_members(model: Any) -> None:
    """Give the modules, parameters and buffers of a model their places in it."""
    for module in _in_order(model, set()):
        place = place_of(module)
        for name, child in module._modules.items():
            if child is not None:
                move_into(place, name, place_of(child), child)
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and not is_held_at((twin := twin_of(tensor)).place, tensor):
                twin.place = Place("", place, name)


def _in_order(module: Any, seen: set[int]) -> Iterator[Any]:
    if module is not None and id(module) not in seen and "_modules" in vars(module):
        seen.add(id(module))
        yield module
        for child in list(module._modules.values()):
            yield from _in_order(child, seen)
