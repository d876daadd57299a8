"""The fast paths of a backward step, for a pass whose own ops nobody follows.

Read the general step first: `BackwardPass._step`. These call the very methods that it calls, and
give the same numbers. Half precision takes neither: it needs the care that the ops take over it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from numpy import asarray, ndarray

from adept.backend.base import Array, HostArray
from adept.backend.cpu import column_sums
from adept.backend.devices import CPU, Device
from adept.graph.gradients import Gradient, GradientTable, fit
from adept.graph.node import Node
from adept.graph.op import Op
from adept.graph.saving import with_room
from adept.graph.values import Deferred, Identity, Value

if TYPE_CHECKING:
    from adept.graph.backward import BackwardPass
    from adept.tensors.tensor import Tensor


def steps_on_arrays(backward: BackwardPass, nodes: Iterator[Node]) -> Node | None:
    """The steps of ops that are `on_arrays`, up to a node that needs the general one.

    That node is returned. This runs with NumPy's warnings off, so it calls none of the user's code.
    """
    table, listeners, wanted = backward.table, backward.listeners, backward.wanted
    sums, patches = table.sums, table.patches
    for node in nodes:
        call, saved = node.call, node.saved
        op, inputs, output = call.op, call.inputs, call.outputs[0]
        if not op.on_arrays or output.device is not CPU or output.array_dtype.itemsize == 2:
            return node
        if node.hooks or saved is None or (wanted is not None and output in wanted):
            return node
        for at in saved:
            if type(saved[at]) is not ndarray and isinstance(saved[at], Deferred):
                return node
        backward.current = node
        upstream: Any = table.take(output) if patches else sums.pop(output, None)
        if type(upstream) is not ndarray:
            if upstream is None:
                return node
            upstream = upstream._frozen_array()

        needs = node.receivers if wanted is None else backward.needs_of(node)
        sent = []
        for rule in op._rules:
            if rule is None or not needs[position := rule.position]:
                continue
            method: Any = rule.method
            if rule.only_array is not None:  # Python is quicker at a call that is spelt out
                array = method(op, upstream, saved[rule.only_array])
            elif not rule.arguments:
                array = method(op, upstream)
            else:
                arguments = [op, upstream]
                for at, only_shape in rule.arguments:
                    arguments.append(inputs[at].shape if only_shape else saved[at])
                array = method(*arguments)
            if type(array) is not ndarray:
                array = asarray(array)
            value, receiver = inputs[position], node.receivers[position]
            shape = value.shape  # a tuple that a recording can share
            if array.shape != shape or array.dtype is not value.array_dtype:
                shape, array = array.shape, _fit_array(table, array, value, node.parent(position))
            key = receiver if type(receiver) is Identity else value
            if key in sums:
                table.add_array(key, array)
            else:
                sums[key] = array
            if listeners:
                sent.append((position, array, shape))
        if listeners:
            arrived = upstream, *[None] * len(op.caches)
            for listener in listeners:
                listener.on_step(node, arrived, sent)
        if saved and not backward.retain_graph:
            node.saved = None
    return None


def _fit_array(table: GradientTable, array: HostArray, value: Value, maker: Node | None) -> Array:
    is_bias = array.ndim == 2 and array.shape[1:] == value.shape
    if is_bias and array.dtype is value.array_dtype:
        return column_sums(array)
    return fit(table.wrap(array, CPU), value, maker)._frozen_array()


def can_fuse(grad: Tensor) -> bool:
    return grad._device is not CPU and grad._array.itemsize > 2


def derive_fused(node: Node, grad: Tensor, needs: Sequence[bool]) -> Sequence[Gradient | None]:
    """For an op that `fuses`, on a GPU: tensors around lazy arrays, and so few kernels."""
    device, wrap = grad._device, grad._wrap
    saved = [
        each._array if getattr(each, "_device", None) is device else each
        for each in node.restore([grad])
    ]
    given = node.call.op, needs, wrap, device, grad._frozen_array(), *saved
    arrays = with_room(device._backend.run_fused, _derive, *given)
    return [None if array is None else wrap(array, device) for array in arrays]


def _derive(
    xp: Any, op: Op, needs: Sequence[bool], wrap: Any, device: Device, *operands: Any
) -> tuple[Array, ...]:
    from adept.backend.gpu.fusion import Lazy  # only programs with a GPU pay for loading it

    grad, *saved = [wrap(each, device) if type(each) is Lazy else each for each in operands]
    gradients: Any = op.backward([grad], saved, needs)
    return tuple([None if each is None else each._array for each in gradients])
