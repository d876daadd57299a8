"""The fast path of `apply`. Read `general` first: this gives the same results, in fewer steps.

It takes floating-point tensors of one dtype on the CPU, and one new result, as most calls have.
For small tensors the general way's bookkeeping would cost more than the arithmetic.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy import asarray, ndarray

from adept.backend.cpu import QUIET
from adept.backend.devices import CPU
from adept.graph.activations import capture_visit
from adept.graph.cuts import note_cut
from adept.graph.node import Call, Node, Receiver
from adept.graph.op import Op
from adept.graph.recorder import join_tapes, open_tapes
from adept.graph.state import local
from adept.graph.values import Identity, Value
from adept.tensors.core import TensorCore
from adept.tensors.dispatch.history import make_room_or_fail
from adept.tensors.dispatch.operands import explain

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


_wrap, _numpy = TensorCore._wrap, CPU._backend.xp


def apply_fast(op: Op, operands: Sequence[Any]) -> Tensor | None:
    """The result, added to the graph and to any recording. None leaves it to the general way."""
    state = local.state
    if state.intercept is not None or state.pack is not None or state.autocast.enabled:
        return None
    if open_tapes:
        join_tapes(operands)

    arrays: list[Any] = []
    inputs: list[Any] = []
    receivers: list[Receiver] = []
    needs = []
    dtype, all_have_values = None, True
    for operand in operands:
        if isinstance(operand, TensorCore):
            array, value = operand._array, operand._value
            if dtype is None:
                dtype = array.dtype
            elif array.dtype is not dtype:
                return None
            if operand._device is not CPU or (operand._alias and not operand._alias.is_settled()):
                return None
            arrays.append(array)
            inputs.append(value)
            if value is None:
                all_have_values = False
            if operand._requires_grad:
                receivers.append(operand._node or (value and value.identity) or operand._identity())
                needs.append(True)
                continue
        elif type(operand) is float or type(operand) is int or operand is None:
            arrays.append(operand)
            inputs.append(operand)
        else:
            return None
        receivers.append(None)
        needs.append(False)
    if dtype is None or dtype.kind != "f":
        return None

    try:
        result = QUIET.copy().run(op.forward, _numpy, *arrays)
    except Exception as error:
        make_room_or_fail(op, operands, explain(op, operands, error))
        return None
    if type(result) is not ndarray:
        result = asarray(result)  # NumPy hands back scalars from 0-d arithmetic
    elif result.base is not None:
        result = CPU._backend.compact(result)  # a copy of a slice must not keep its base alive
    output = _wrap(result, CPU)

    has_grad, recorders = True in needs, state.recorders
    if has_grad and not state.grad_enabled:
        has_grad = False
        note_cut(op, operands)
    if not (has_grad or recorders):
        return output

    if not all_have_values:
        inputs = [x._current_value() if isinstance(x, TensorCore) else x for x in operands]
    arrays.append(result)
    value = output._value = Value(result, CPU, has_grad, Identity(output) if recorders else None)
    site, activation, visit = capture_visit(3)
    call = Call(
        op, tuple(inputs), (value,), site, state.scope, state.grad_enabled, activation, visit
    )
    if has_grad:
        output._node = Node(call, tuple(receivers), tuple(needs), arrays, recorders)
        output._requires_grad = True
    if recorders:
        output._recorders = recorders
        for recorder in recorders:
            recorder.on_node(call, arrays, None)
    return output
