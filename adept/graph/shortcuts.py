"""Quicker ways to run an op's derivatives, for a pass whose own ops nobody follows.

They call the very methods that `Op.derive` calls, and give the same numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy import asarray

from adept.backend.cpu import QUIET
from adept.backend.devices import CPU
from adept.graph.gradients import Gradient
from adept.graph.node import Node
from adept.graph.saving import with_room
from adept.graph.values import Deferred

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def derive_on_arrays(node: Node, grad: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    """For an op that is `on_arrays`, on the CPU: arrays in place of tensors, and so no `apply`."""
    op, upstream, saved = node.call.op, grad._held(), node.saved
    assert saved is not None
    gradients: list[Tensor | None] = []
    for rule in op._rules:
        if rule is None or not needs[len(gradients)]:
            gradients.append(None)
            continue
        arguments: list[Any] = [rule.method, op, upstream]
        for at, only_shape in rule.arguments:
            held = node.call.inputs[at].shape if only_shape else saved[at]
            arguments.append(held.fetch() if isinstance(held, Deferred) else held)
        array = QUIET.copy().run(*arguments)
        gradients.append(grad if array is upstream else grad._wrap(asarray(array), CPU))
    return gradients


def derive_fused(node: Node, grad: Tensor, needs: Sequence[bool]) -> Sequence[Gradient | None]:
    """For an op that `fuses`, on a GPU: tensors around lazy arrays, and so few kernels."""
    device, saved = grad._device, node.restore([grad])
    places = [at for at, each in enumerate(saved) if getattr(each, "_device", None) is device]

    def derive(xp: Any, upstream: Any, *arrays: Any) -> tuple[Any, ...]:
        operands = list(saved)
        for at, array in zip(places, arrays):
            operands[at] = grad._wrap(array, device)
        gradients: Any = node.call.op.backward([grad._wrap(upstream, device)], operands, needs)
        return tuple([None if each is None else each._array for each in gradients])

    inputs = [grad._held(), *[saved[at]._array for at in places]]
    arrays = with_room(device.backend.run_fused, derive, *inputs)
    return [None if array is None else grad._wrap(array, device) for array in arrays]
