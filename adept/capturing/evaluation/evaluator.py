"""The Evaluator of passes that adept's own engine ran."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from adept.autograd import grad
from adept.backend.base import ArrayModule, Shape
from adept.backend.devices import Device
from adept.backend.dtypes import is_floating
from adept.backend.gpu.tf32 import full_precision
from adept.capturing.evaluation.step_check import check_step
from adept.capturing.stepping.step import Step, meets
from adept.graph.gradients import Patch, fit
from adept.graph.op import Op
from adept.graph.state import changed_state, unobserved
from adept.graph.values import Value as LiveValue
from adept.ops.half import forward_for
from adept.ops.structure.indexing import Slice
from adept.records.data import DeviceName
from adept.records.evaluator import InputCheck
from adept.records.measure import Placed
from adept.records.ops import OpInfo, Role
from adept.records.passes import Names, Pass
from adept.records.tables import Call, StepRecord, Value
from adept.tensors.differentiation import ones_for
from adept.tensors.tensor import Tensor


class EngineEvaluator:
    """`devices` says where each device's arrays are now."""

    def __init__(self, ops: Mapping[OpInfo, Op], devices: Mapping[DeviceName, Device]) -> None:
        self.ops, self._devices = ops, devices

    def can_run(self, call: Call) -> bool:
        return call.op in self.ops

    def recipe(self, op: OpInfo) -> Any:
        from adept.capturing.evaluation.recipes import recipe_of  # it imports every op

        return recipe_of(self.ops[op]) if op in self.ops else None

    @full_precision()
    def forward(self, call: Call, operands: Sequence[Any]) -> Sequence[Placed] | None:
        if not self._is_built_in(call):
            return None
        op, device = self.ops[call.op], next(x[1] for x in operands if type(x) is tuple)
        arrays = [x[0] if type(x) is tuple else x for x in operands]
        try:
            result = device._backend.run(forward_for(op, arrays), *arrays)
        except Exception:  # some need the casts that `apply` makes
            return None
        results = result if type(result) is tuple else [result]
        return [(array, op.result_device(device)) for array in results]

    @full_precision()
    def vjp(
        self, call: Call, position: int, upstream: Placed | None, result: int = 0
    ) -> Placed | None:
        with unobserved():
            output = call.outputs[result]
            given = Tensor._wrap(*upstream) if upstream else ones_for(self._live(output))
            share = self._share(call, position, given, result)
            return None if share is None else (share._frozen_array(), share.device)

    @full_precision()
    def jvp(self, call: Call, tangents: Mapping[int, Placed]) -> Sequence[Placed | None] | None:
        if isinstance(self.ops.get(call.op), Slice):  # else a loop over rows would be quadratic
            return self.forward(call, [tangents[0]])
        given = {at: Tensor._wrap(*tangent) for at, tangent in tangents.items()}
        with unobserved():
            found = (self._diagonal if call.op.elementwise else self._transposed)(call, given)
            if found is None:
                return None
            return [None if x is None else (x._frozen_array(), x.device) for x in found]

    def _diagonal(self, call: Call, tangents: Mapping[int, Tensor]) -> list[Tensor | None] | None:
        """An elementwise op's Jacobian is its own transpose, so its rule takes a tangent too."""
        ones = ones_for(self._live(call.outputs[0]))
        total = ones * 0
        for position, tangent in tangents.items():
            spread = tangent.to(ones.device, ones.dtype) * ones
            shares = self._shares(call, {position}, [spread])
            if shares is None:
                return None
            if position in shares:  # an infinite slope must not matter where nothing moves
                total = total + shares[position].to(ones.dtype).masked_fill(spread == 0, 0)
        return [total]

    def _transposed(self, call: Call, tangents: Mapping[int, Tensor]) -> list[Tensor | None] | None:
        """The shares are linear in the upstream gradient, so going back through them transposes."""
        with changed_state(grad_enabled=True):
            floats = [value for value in call.results if is_floating(value.dtype)]
            upstream = {value: ones_for(self._live(value)).requires_grad_() for value in floats}
            shares = self._shares(call, tangents.keys(), [upstream.get(x) for x in call.results])
            if shares is None:
                return None
            live = [at for at, share in shares.items() if share.requires_grad]
            outputs = [fit(shares[at], self._live(call.inputs[at])) for at in live]
            seeds = [tangents[at] for at in live]
            found = grad(outputs, list(upstream.values()), seeds, allow_unused=True) if live else ()
        return list(map(dict(zip(floats, found)).get, call.results))

    @full_precision()
    def factors(self, call: Call, position: int, element: Shape, result: int) -> Placed | None:
        """A share is linear in the upstream gradient, so differentiating it gives the factors."""
        if call.op.elementwise:  # differentiating would spread one infinite slope as NaNs
            slope = self.vjp(call, position, None)
            shapes = call.inputs[position].shape, call.outputs[0].shape
            return slope and (slope[1]._backend.run(_only_at, slope[0], element, *shapes), slope[1])
        with unobserved(), changed_state(grad_enabled=True):
            upstream = ones_for(self._live(call.outputs[result])).requires_grad_()
            share = self._share(call, position, upstream, result)
            if share is None:
                return None
            found = None
            if share.requires_grad:
                picked = fit(share, self._live(call.inputs[position]))[element]
                (found,) = grad(picked, upstream, allow_unused=True)
            found = upstream.new_zeros(upstream.shape) if found is None else found
            return found._frozen_array(), found.device

    def check(self, record: Pass, step: StepRecord, elements: int = 256) -> list[InputCheck]:
        return check_step(record, step, self.ops[step.call.op], elements)

    def tensor(self, name: str, value: Placed, grad: Placed | None) -> Tensor:
        tensor = Tensor._wrap(*value)
        tensor.name, tensor._grad = name, grad and Tensor._wrap(*grad)
        return tensor

    def meets(self, condition: Callable[[Any], Any], step: StepRecord, names: Names) -> bool:
        return meets(condition, Step(step, names, self))

    def _is_built_in(self, call: Call) -> bool:
        """A user's function may have side effects, or no derivative of its own."""
        return self.can_run(call) and not call.op.is_a(Role.CUSTOM)

    def _share(self, call: Call, position: int, upstream: Tensor, result: int = 0) -> Tensor | None:
        """What the op's real derivative sends to one input, given the gradient of one result."""
        grads = [upstream if at == result else None for at in range(len(call.results))]
        return (self._shares(call, {position}, grads) or {}).get(position)

    def _shares(
        self, call: Call, positions: Collection[int], upstream: Sequence[Tensor | None]
    ) -> dict[int, Tensor] | None:
        if not self._is_built_in(call):
            return None
        op, needs = self.ops[call.op], tuple(at in positions for at in range(len(call.inputs)))
        saved = [self._live(x) if type(x) is Value else x for x in (*call.inputs, *call.outputs)]
        for at in op.saves(needs):
            if type(saved[at]) is LiveValue:
                placed = call.operand(at).placed()
                if placed is None:
                    return None
                saved[at] = Tensor._wrap(*placed)
        shares = op.backward([*upstream, *[None] * call.op.caches], saved, needs)
        return {
            at: share.assemble([share]) if isinstance(share, Patch) else share
            for at, share in enumerate(shares)
            if share is not None and needs[at]
        }

    def _live(self, value: Value) -> LiveValue:
        """The engine's description of a tensor of this kind."""
        like = np.zeros((), value.dtype)
        like = np.broadcast_to(like, value.shape) if value.shape else like
        return LiveValue(like, self._devices[value.device], value.requires_grad, None)


def _only_at(xp: ArrayModule, slope: Any, element: Shape, own: Shape, whole: Shape) -> Any:
    """`slope` wherever broadcasting put this element of the input, and 0 elsewhere."""
    chosen = xp.zeros(own, dtype=np.bool_)
    chosen[element] = True
    return xp.where(xp.broadcast_to(chosen, whole), slope, 0)
