"""Adding an op that has run, or failed, to the graph and to any recording."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from adept.backend.dtypes import is_floating
from adept.graph.activations import capture_visit
from adept.graph.node import Call, Node, Receiver
from adept.graph.op import Op
from adept.graph.recorder import Recorder
from adept.graph.saving import Packer, make_room
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.graph.values import NOT_KEPT, Held, Identity, Value
from adept.tensors.core import TensorCore
from adept.tensors.memory.storage import freeze_lazily

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def connect(
    op: Op,
    operands: Sequence[Any],
    outputs: Sequence[Tensor],
    held: Sequence[Held],
    needs_grad: bool,
    context: Any = None,
    promoted: dict[int, Any] | None = None,
) -> None:
    """Give fresh `outputs` their history. `held` has the operands' arrays, then the outputs'.

    The operands are held as the op saw them, so in another dtype where they were `promoted`.
    """
    state = local.state
    recorders = state.recorders
    inputs: list[Any] = []
    receivers: list[Receiver] = []
    needs = []
    for operand in operands:
        receiver: Receiver = None
        if isinstance(operand, TensorCore):
            value = operand._value or operand._current_value()
            if needs_grad and operand._requires_grad and op.takes_gradient(len(inputs)):
                receiver = operand._node or value.identity or operand._identity()
            inputs.append(value)
        else:
            inputs.append(operand)
        receivers.append(receiver)
        needs.append(receiver is not None)

    values: list[Value] = []
    site, activation, visit = capture_visit(3)
    call = Call(op, inputs, values, site, state.scope, state.grad_enabled, activation, visit)
    call.promoted = promoted
    node = Node(call, receivers, tuple(needs), held, recorders, context) if True in needs else None
    constants = op.constant_outputs
    if op.caches:
        constants = (*constants, *range(len(outputs) - len(op.caches), len(outputs)))
    for output in outputs:
        array = output._array
        has_grad = node is not None and is_floating(array.dtype) and len(values) not in constants
        value = Value(array, output._device, has_grad, Identity(output) if recorders else None)
        output._value, output._requires_grad, output._recorders = value, has_grad, recorders
        if has_grad:
            output._node = node
        values.append(value)

    if state.pack is not None:
        held = _pack(state.pack, call, node, held, [*operands, *outputs], recorders)
    own = held
    if promoted:
        own = list(held)
        for at in promoted if recorders else ():
            is_packed = state.pack is not None and operands[at]._node is not None
            own[at] = NOT_KEPT if is_packed else operands[at]._frozen_array()
    for recorder in recorders:
        recorder.on_node(call, held if recorder.takes_promoted else own, context)


def _pack(
    packer: Packer,
    call: Call,
    node: Node | None,
    held: Sequence[Held],
    tensors: Sequence[Any],
    recorders: Sequence[Recorder],
) -> list[Held]:
    """`held`, with what the node and the recorders save in the form that `packer` gives it."""
    own = (node and node.saved) or {}
    saved = {*own, *(at for recorder in recorders for at in recorder.will_save(call))}
    for recorder in recorders:
        recorder.before_pack(call, held, tensors)
    packed = packer.pack_call(call, held, tensors, saved)
    own.update({at: packed[at] for at in own})
    for recorder in recorders:
        recorder.after_pack(call, held, packed, tensors)
    return packed


def report_failure(op: Op, operands: Sequence[Any], error: Exception) -> None:
    """Tell the recorders that an op raised."""
    state = local.state
    if state.recorders:
        inputs = [x._current_value() if isinstance(x, TensorCore) else x for x in operands]
        held = [freeze_lazily(x) if isinstance(x, TensorCore) else x for x in operands]
        call = Call(op, inputs, (), capture_site(), state.scope, state.grad_enabled)
        for recorder in state.recorders:
            recorder.on_failure(call, held, error)


def fail(op: Op, operands: Sequence[Any], error: Exception) -> NoReturn:
    """Tell the recorders that an op raised, and raise."""
    report_failure(op, operands, error)
    try:
        raise error from None
    finally:
        del error  # its traceback holds this frame, and a cycle would keep the operands alive


def make_room_or_fail(op: Op, operands: Sequence[Any], error: Exception) -> None:
    """Raise an op's error, unless it ran out of memory and offloading has freed some."""
    try:
        if not (isinstance(error, MemoryError) and make_room()):
            fail(op, operands, error)
        error.__traceback__ = None  # its frames hold what the op had allocated so far
    finally:
        del error
