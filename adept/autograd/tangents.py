"""Forward mode, with no rules of its own: each op's tangent comes from its reverse rule.

A rule maps the output's gradient to the inputs' shares, and is linear in that gradient. Forward
mode needs the transpose of that map. An elementwise rule is its own transpose. Any other is run on
a probe, and a small backward pass from the shares to the probe transposes it.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from adept.autograd.function_op import FunctionOp
from adept.backend.dtypes import is_floating
from adept.graph.backward import BackwardPass
from adept.graph.gradients import Gradient, Patch, fit
from adept.graph.node import Call, made_after
from adept.graph.recorder import PassListener, Recorder
from adept.graph.state import changed_state, local
from adept.graph.values import Held, Value, fetch
from adept.ops.conversion import MakeLeaf
from adept.ops.structure.indexing import Slice
from adept.ops.structure.writing import Write
from adept.tensors.differentiation import make_root, ones_for
from adept.tensors.tensor import Tensor

Tangents: TypeAlias = Mapping[int, Tensor]  # by the input's position


class Level(Recorder):
    """While it is entered, each op on this thread passes its inputs' tangents on to its outputs.

    Levels nest. The arithmetic of an inner one is seen by those outside it, and by the graph.
    """

    takes_promoted = True

    def __init__(self) -> None:
        self.tangents: weakref.WeakKeyDictionary[Value, Tensor] = weakref.WeakKeyDictionary()
        self._unpacked: Sequence[Held] | None = None

    def __enter__(self) -> Level:
        local.state.recorders += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        local.state.recorders = tuple(each for each in local.state.recorders if each is not self)
        self.tangents.clear()

    def follows(self, value: Value) -> bool:
        return value in self.tangents

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        if self not in local.state.recorders or backward.is_dry_run:
            return None
        listener = PassListener()
        listener.derivative_recorders = (self,)
        return listener

    def before_pack(self, call: Call, held: Sequence[Held], tensors: Sequence[Any]) -> None:
        self._unpacked = list(held)

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        if isinstance(call.op, MakeLeaf) and call.inputs[0] in self.tangents:
            self.tangents[call.outputs[0]] = self.tangents[call.inputs[0]]

    def on_node(self, call: Call, held: Sequence[Held], context: Any) -> None:
        held, self._unpacked = self._unpacked or held, None
        given = {
            at: self.tangents[x]
            for at, x in enumerate(call.inputs)
            if type(x) is Value and x in self.tangents and call.op.takes_gradient(at)
        }
        moving = [
            at
            for at, value in enumerate(call.results)
            if is_floating(value.array_dtype) and at not in call.op.constant_outputs
        ]
        if not (given and moving and call.op.differentiable):
            return
        recorders = local.state.recorders
        outer = recorders[: recorders.index(self)]
        with changed_state(recorders=outer, pack=None, intercept=None):
            found = _Step(call, held, given, moving).tangents(context)
            for at, tangent in zip(moving, found):
                value = call.outputs[at]
                if tangent is not None:
                    if tangent.shape != value.shape:
                        tangent = tangent.expand(value.shape)
                    self.tangents[value] = tangent.to(value.device, value.dtype)._frozen_copy()


class _Step:
    """One op that has just run, with tangents `given` for some inputs."""

    def __init__(
        self, call: Call, held: Sequence[Held], given: Tangents, moving: list[int]
    ) -> None:
        self.call, self.held, self.given, self.moving = call, held, given, moving
        self.needs = tuple(at in given for at in range(len(call.inputs)))
        identity = call.outputs[moving[0]].identity
        output = None if identity is None else identity.tensor()
        self.node = None if output is None else output._node

    def tangents(self, context: Any) -> Sequence[Tensor | None]:
        """One for each of the outputs in `moving`."""
        op, given = self.call.op, self.given
        if isinstance(op, FunctionOp):
            found = op.push_forward(context, self.call, given, self._tensor_at)
            return [found[at] for at in self.moving]
        if isinstance(op, Slice):  # else a loop over rows would be quadratic
            return [op.apply(given[0])]
        if isinstance(op, Write):  # of repeated indices only the last counts, unlike in its rule
            base = given[0] if 0 in given else ones_for(self.call.outputs[0]) * 0
            indices = map(self._tensor_at, range(2, len(self.needs)))
            return [op.apply(base, given.get(1, 0.0), *indices)]
        saved = [*self.call.inputs, *self.call.outputs]
        for at in op.saves(self.needs):
            saved[at] = self._tensor_at(at)
        return [self._elementwise(saved)] if op.elementwise else self._transposed(saved)

    def _tensor_at(self, at: int) -> Any:
        """An input or output as it was, with its history. A number stands for itself."""
        count = len(self.call.inputs)
        value = self.call.inputs[at] if at < count else self.call.outputs[at - count]
        if type(value) is not Value:
            return value
        tensor = Tensor._wrap(fetch(self.held[at]), value.device)
        tensor._value = value
        if self.node is not None and value.requires_grad:
            tensor._requires_grad = True
            tensor._node = self.node.parent(at) if at < count else self.node
        return tensor

    def _elementwise(self, saved: Sequence[Any]) -> Tensor | None:
        output, terms = self.call.outputs[0], []
        for at, tangent in self.given.items():
            spread = tangent.to(output.device, output.dtype)
            if spread.shape != output.shape:
                spread = spread.expand(output.shape)
            needs = [position == at for position in range(len(self.needs))]
            term = self.call.op.backward([spread], saved, needs)[at]
            terms += [] if term is None else [_whole(term)]
        return sum(terms[1:], terms[0]) if terms else None

    def _transposed(self, saved: Sequence[Any]) -> list[Tensor | None]:
        call, state = self.call, local.state
        with_history = self.node is not None or any(x.requires_grad for x in self.given.values())
        with changed_state(grad_enabled=True):
            probes = {at: ones_for(call.outputs[at]).requires_grad_() for at in self.moving}
            upstream = [probes.get(at) for at in range(len(call.outputs))]
            shares = call.op.backward(upstream, saved, self.needs)
            roots = []
            for at, tangent in self.given.items():
                if (share := shares[at]) is not None:
                    share = fit(_whole(share), call.inputs[at])
                    roots += [make_root(share, tangent)] if share.requires_grad else []
        keys = [probe._gradient_key() for probe in probes.values()]
        backward = BackwardPass(
            roots,
            wanted=keys,
            create_graph=with_history and state.grad_enabled,
            retain_graph=True,
            nodes=made_after(call.order, [root.node for root in roots]),
        )
        backward.recorders = state.recorders
        backward.run()
        return [backward.results.get(key) for key in keys]


def _whole(share: Gradient) -> Tensor:
    return share.assemble([share]) if isinstance(share, Patch) else share
