"""What capture asks about live tensors, modules and optimizers, answered for PyTorch."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import torch

from adept.backend.base import HostArray
from adept.backend.devices import Device
from adept.capturing.frameworks import Framework, Keep
from adept.capturing.freezing import Excerpt
from adept.capturing.naming.variables import Variables
from adept.graph.node import Call
from adept.graph.op import Op
from adept.graph.sites import Site, pass_over
from adept.graph.state import unobserved
from adept.graph.values import NOT_KEPT, Held, Identity, Value
from adept.pytorch import accumulation, looking, patches, private, swapping
from adept.pytorch.arrays import has_memory, host_view, readable
from adept.pytorch.backlog import backlog
from adept.pytorch.devices import note_tf32, tf32_seen
from adept.pytorch.evaluator import TorchEvaluator
from adept.pytorch.memory import Keeper, allocations_of, hold, writes
from adept.pytorch.nodes import is_leaf, may_be_stale, nodes_behind, observe, stamp_of, tag_of
from adept.pytorch.session import outside_any_session
from adept.pytorch.twins import Twin, fills, name_members, place_of, twin_of
from adept.records.data import DeviceName
from adept.records.ops import OpInfo
from adept.records.scopes import Place
from adept.records.tables import TensorInfo

pass_over(os.path.dirname(torch.__file__))


class PyTorch(Framework):
    tensor_type, module_type, parameter_type = torch.Tensor, torch.nn.Module, torch.nn.Parameter
    how_to_record = (
        "To see every value, with its line and module, run `%load_ext adept.pytorch` first, or "
        "compute the loss inside `with adept.pytorch.record():`."
    )
    why_not_seen = (
        "They were computed before recording began, on another thread, or inside compiled code or "
        "a derivative; or they were overwritten, or backward ran, where nothing was recording."
    )

    @contextlib.contextmanager
    def unobserved(self) -> Iterator[None]:
        backlog.catch_up()
        swapping.begin()  # since looking makes references too
        try:
            with unobserved(), outside_any_session():
                yield
        finally:
            swapping.end()

    def value_of(self, tensor: Any) -> Value:
        if not torch.is_tensor(tensor):
            raise TypeError(f"A tensor is needed here, not {type(tensor).__name__}.")
        with private.without_modes():
            return observe(tensor, False, 0)[0]

    def key_of(self, tensor: Any) -> Value | Identity | None:
        return twin_of(tensor)

    def is_leaf(self, tensor: Any) -> bool:
        with private.without_modes():
            return is_leaf(tensor)

    def is_outdated(self, tensor: Any, value: Value) -> bool:
        twin = twin_of(tensor)
        with private.without_modes():
            is_same = twin.value is value and twin.stamp == stamp_of(tensor)
            return not is_same or writes.since(tensor, twin.writes)

    def has_grad(self, tensor: Any) -> bool:
        last = twin_of(tensor).accumulation
        with private.without_modes():
            return last is not None and accumulation.is_unchanged(tensor.grad, last.grad)

    def present(self, tensor: Any, value: Value) -> Held | None:
        twin = twin_of(tensor)
        if twin.is_exposed or self.is_outdated(tensor, value):
            return None
        held = hold(tensor)
        is_same = getattr(held, "checksum", None) == twin.checksum
        return held if is_same and held is not NOT_KEPT else None

    def on_host(self, tensor: Any) -> HostArray:
        with private.without_modes():
            own = readable(tensor)
            if own is None:
                raise TypeError("adept cannot read the numbers of this kind of tensor.")
            return host_view(own.cpu())

    def allocations(self, tensors: Sequence[Any]) -> set[tuple[int, int]]:
        with private.without_modes():
            grads = [x.grad for x in tensors if is_leaf(x)]
            return allocations_of([*tensors, *[grad for grad in grads if grad is not None]])

    def bases(self, tensors: Sequence[Any]) -> dict[Identity, Any]:
        return {}  # a view's allocation is already that of its base

    def calls_behind(self, tensors: Sequence[Any]) -> list[tuple[Call, object]]:
        with private.without_modes():
            roots = [x.grad_fn for x in tensors if not may_be_stale(x)]
        return [(tag.call, tag) for node in nodes_behind(roots) if (tag := tag_of(node))]

    def describe(self, tensor: Any, identity: Identity, info: TensorInfo) -> None:
        assert isinstance(identity, Twin)
        info.retains_grad, info.is_result = tensor.retains_grad, not is_leaf(tensor)
        holder = getattr(identity.place and identity.place.parent, "module", None)
        if holder is not None and holder() is None:  # a graph holds its leaves, unlike adept's
            info.is_alive = False
        info.has_grad = (is_leaf(tensor) or tensor.retains_grad) and tensor.grad is not None
        if info.accumulation is not None and is_leaf(tensor):
            info.was_updated = accumulation.was_updated(tensor, identity)
            info.accumulation = info.accumulation._replace(
                is_intact=self.has_grad(tensor),
                updates=accumulation.stale_updates(tensor, identity),
            )

    def filled_at(self, tensor: Any) -> Site | None:
        with private.without_modes():
            return fills.get(tensor.untyped_storage()) if has_memory(tensor) else None

    def place_of(self, module: Any) -> Place:
        return place_of(module)

    def optimizers(self) -> Iterable[Any]:
        return list(patches.optimizers)

    def note_variables(self, held: Iterable[object]) -> None:
        for each in held:
            if issubclass(type(each), torch.nn.Module):
                name_members(each)
            elif issubclass(type(each), torch.optim.Optimizer):
                patches.optimizers.add(each)

    def find_pass(
        self, tensor: Any, gradient: Any, variables: Variables, *, may_run: bool
    ) -> Excerpt:
        return looking.find_pass(self, tensor, gradient, variables, may_run)

    def tf32_products(self) -> Set[str]:
        if torch.cuda.is_initialized():
            note_tf32()
        return tf32_seen

    def keeper(self) -> Keep:
        return Keeper()

    def evaluator(
        self, ops: Mapping[OpInfo, Op], devices: Mapping[DeviceName, Device]
    ) -> TorchEvaluator:
        return TorchEvaluator(ops)


PYTORCH = PyTorch()
