"""Looking inside one step, by running the op's real derivative on its recorded operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from adept.autograd import grad
from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import CPU
from adept.graph.gradients import Patch, fit
from adept.graph.node import Call
from adept.graph.state import changed_state, unobserved
from adept.graph.values import Value
from adept.tensors.tensor import Tensor
from adept.tracing.looking.snapshot import Snapshot


def _contribution(snapshot: Snapshot, call: Call, position: int, upstream: Tensor) -> Tensor | None:
    """What the op sends to one input for `upstream`; None if what it saved was not kept."""
    needs = tuple(at == position for at in range(len(call.inputs)))
    saved: list[Any] = [*call.inputs, *call.outputs]
    for at in call.op.saves(needs):
        if isinstance(saved[at], Value):
            array = snapshot.operand(call, at)
            if array is None:
                return None
            # A 0-d CPU operand is recorded as the op saw it, on the op's device.
            saved[at] = Tensor._wrap(
                array, CPU if isinstance(array, np.ndarray) else upstream.device
            )
    grads = [upstream, *[None] * (len(call.outputs) - 1)]
    gradient = call.op.backward(grads, saved, needs)[position]
    return gradient.assemble([gradient]) if isinstance(gradient, Patch) else gradient


def _ones_like(value: Value) -> Tensor:
    ones = value.device._backend.run(lambda xp: xp.ones(value.shape, dtype=value.array_dtype))
    return Tensor._wrap(ones, value.device)


def local_derivative(snapshot: Snapshot, call: Call, position: int) -> Array | None:
    """An elementwise op's slope at each element: its contribution for an upstream of ones."""
    with unobserved():
        slope = _contribution(snapshot, call, position, _ones_like(call.outputs[0]))
        return None if slope is None else slope._held()


def coefficients(snapshot: Snapshot, call: Call, position: int, element: Shape) -> Array | None:
    """The factor by which each upstream element enters one element of a contribution.

    A contribution is linear in the upstream gradient, so differentiating it gives the factors.
    """
    if call.op.elementwise:  # differentiating would spread one infinite slope as NaNs
        slope = local_derivative(snapshot, call, position)
        shapes = call.inputs[position].shape, call.outputs[0].shape
        backend = call.outputs[0].device._backend
        return None if slope is None else backend.run(_only_at, slope, element, *shapes)
    with unobserved(), changed_state(grad_enabled=True):
        upstream = _ones_like(call.outputs[0]).requires_grad_()
        sent = _contribution(snapshot, call, position, upstream)
        if sent is None or not sent.requires_grad:
            return None
        (factors,) = grad(fit(sent, call.inputs[position])[element], upstream, allow_unused=True)
        return None if factors is None else factors._held()


def _only_at(xp: ArrayModule, slope: Array, element: Shape, own: Shape, whole: Shape) -> Array:
    """`slope` wherever broadcasting put this element of the input, and 0 elsewhere."""
    chosen = xp.zeros(own, dtype=np.bool_)
    chosen[element] = True
    return xp.where(xp.broadcast_to(chosen, whole), slope, 0)
