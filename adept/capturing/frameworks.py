"""What capture asks about live tensors, modules and optimizers.

A log may hold the calls of adept's engine and of PyTorch. Its entries are alike, but the tensors
behind them are not. `Framework` answers for adept's, and `adept.pytorch` adds one for PyTorch's.
"""

from __future__ import annotations

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from adept.backend.base import HostArray
from adept.backend.devices import Device
from adept.backend.gpu import tf32
from adept.capturing.evaluation.evaluator import EngineEvaluator
from adept.graph.node import Call, reachable
from adept.graph.op import Op
from adept.graph.sites import Site
from adept.graph.state import unobserved
from adept.graph.values import Held, Identity, Value
from adept.nn.modules.module import Module
from adept.nn.parameter import Parameter
from adept.optim.optimizer import live_optimizers
from adept.records import tables
from adept.records.data import DeviceName
from adept.records.ops import OpInfo
from adept.records.scopes import Place
from adept.tensors.core import TensorCore
from adept.tensors.differentiation import as_root
from adept.tensors.memory.exposed import is_exposed
from adept.tensors.memory.fills import filled_at
from adept.tensors.memory.release import is_released
from adept.tensors.memory.storage import freeze_lazily
from adept.tensors.staleness import is_unchanged, is_zeroed, stale_updates, was_updated

if TYPE_CHECKING:
    from adept.capturing.freezing import Excerpt
    from adept.capturing.naming.variables import Variables

# From what a log holds, and the device of its tensor, to the same in a form that a Pass can keep.
Keep = Callable[[Held, Device], tuple[Held, Device]]


class Framework:
    how_to_record = "Run `%load_ext adept` first, or compute it inside `with adept.record():`."
    why_not_seen = (
        "They were computed before recording began; or under checkpointing, offloading, "
        "saved-tensor hooks or release_data, where only what backward needs is kept."
    )
    tensor_type: type[Any] = TensorCore
    module_type: type[Any] = Module
    parameter_type: type[Any] = Parameter

    def unobserved(self) -> AbstractContextManager[object]:
        """A block that no recording sees."""
        block: AbstractContextManager[object] = unobserved()
        return block

    def value_of(self, tensor: Any) -> Value:
        """Its present version, which has an identity."""
        tensor = as_root(tensor)
        tensor._identity()
        value: Value = tensor._current_value()
        return value

    def key_of(self, tensor: Any) -> Value | Identity | None:
        """What a variable that holds it gives its name to."""
        return None if tensor._value is None else tensor._value.identity or tensor._value

    def is_leaf(self, tensor: Any) -> bool:
        return tensor._node is None

    def is_outdated(self, tensor: Any, value: Value) -> bool:
        return tensor._value is not value

    def has_grad(self, tensor: Any) -> bool:
        """Whether its `.grad` may hold more than zeros."""
        return tensor._grad is not None and not is_zeroed(tensor._grad)

    def present(self, tensor: Any, value: Value) -> Held | None:
        """Its numbers, if they are surely still those of `value`."""
        # What NumPy can write to may have changed unnoticed since it was used.
        if is_released(tensor) or is_exposed(tensor) or tensor._current_value() is not value:
            return None
        return freeze_lazily(tensor)

    def on_host(self, tensor: Any) -> HostArray:
        tensor = as_root(tensor)
        host: HostArray = tensor.device._backend.download(tensor._frozen_array())
        return host

    def allocations(self, tensors: Sequence[Any]) -> set[tuple[int, int]]:
        """The memory that they and their `.grad` keep alive."""
        both = [*tensors, *[each._grad for each in tensors if each._grad is not None]]
        return {each._device._backend.allocation(each._array) for each in both}

    def bases(self, tensors: Sequence[Any]) -> dict[Identity, Any]:
        """Of those that are views. It does not catch up with writes, which takes their lock."""
        found = {}
        for tensor in tensors:
            if tensor._alias is not None and (base := tensor._alias.base) is not None:
                if base._value is None:
                    base._value = Value(base._array, base._device, base._requires_grad, None)
                base._value.identity = base._value.identity or Identity(base)
                found[base._value.identity] = base
        return found

    def calls_behind(self, tensors: Sequence[Any]) -> list[tuple[Call, object]]:
        """The calls in their graphs, latest first, each with what lives as long as it is in one."""
        return [(node.call, node) for node in reachable([tensor._node for tensor in tensors])]

    def describe(self, tensor: Any, identity: Identity, info: tables.TensorInfo) -> None:
        """Fill in the state of a live tensor. `info.accumulation` has what its identity knows."""
        grad, last = tensor._grad, identity.accumulation
        info.has_grad, info.is_result = grad is not None, tensor._node is not None
        info.retains_grad = tensor._node is not None and tensor.retains_grad
        if last is not None and info.accumulation is not None:
            info.was_updated = was_updated(tensor)
            is_intact = grad is not None and is_unchanged(grad, last.grad)
            updates = stale_updates(tensor)
            info.accumulation = info.accumulation._replace(is_intact=is_intact, updates=updates)

    def filled_at(self, tensor: Any) -> Site | None:
        """Where it was last set to one number."""
        return filled_at(tensor)

    def place_of(self, module: Any) -> Place:
        place: Place = module._place
        return place

    def optimizers(self) -> Iterable[Any]:
        return live_optimizers()

    def note_variables(self, held: Iterable[object]) -> None:
        """Learn from what the user's variables hold, before names are looked up."""

    def find_pass(
        self, tensor: Any, gradient: Any, variables: Variables, *, may_run: bool
    ) -> Excerpt:
        """For another framework than adept, whose own way is in `locating`."""
        raise NotImplementedError

    def tf32_products(self) -> Set[str]:
        """The kinds that a GPU may have worked out in TF32, of "matmul", "conv" and "rnn"."""
        return tf32.used | {"matmul"} if "rnn" in tf32.used else tf32.used  # an RNN shows its parts

    def keeper(self) -> Keep | None:
        """For one pass; None if a log's arrays can simply be shared."""
        return None

    def evaluator(
        self, ops: Mapping[OpInfo, Op], devices: Mapping[DeviceName, Device]
    ) -> EngineEvaluator:
        return EngineEvaluator(ops, devices)


ADEPT = Framework()


class _ByType(dict[type, Framework | None]):
    def __missing__(self, kind: type) -> Framework | None:
        frameworks, torch = [ADEPT], sys.modules.get("torch")
        if torch is not None and issubclass(kind, torch.Tensor | torch.nn.Module):
            frameworks = [importlib.import_module("adept.pytorch.framework").PYTORCH]
        found = (x for x in frameworks if issubclass(kind, x.tensor_type | x.module_type))
        if len(self) > 4096:  # a program may make classes without end
            self.clear()
        return self.setdefault(kind, next(found, None))


_BY_TYPE = _ByType()


def framework_of(thing: object) -> Framework:
    """That of a tensor or a module. For anything else it is adept's, which says what is wrong."""
    return _BY_TYPE[type(thing)] or ADEPT


def by_framework(tensors: Iterable[Any]) -> dict[Framework, list[Any]]:
    groups = defaultdict[Framework, list[Any]](list)
    for tensor in tensors:
        groups[framework_of(tensor)].append(tensor)
    return groups


def is_tensor(thing: object) -> bool:
    """Of either framework, or a handle such as a Variable."""
    kind = type(thing)
    return issubclass(kind, framework_of(thing).tensor_type) or hasattr(kind, "_as_tensor")


def is_module(thing: object) -> bool:
    return issubclass(type(thing), framework_of(thing).module_type)


def is_parameter(thing: object) -> bool:
    return isinstance(thing, framework_of(thing).parameter_type)


def value_of(tensor: object) -> Value:
    return framework_of(tensor).value_of(tensor)
