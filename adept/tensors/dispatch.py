"""`apply`: the one door through which every op runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, cast

from adept.backend.devices import Device
from adept.graph.cuts import note_cut
from adept.graph.node import Call, Node
from adept.graph.op import Op, View
from adept.graph.recorder import Recorder
from adept.graph.saving import Packer, make_room
from adept.graph.sites import capture_site
from adept.graph.state import ThreadState, local
from adept.graph.values import GradientKey, Held, Identity, Value
from adept.tensors.core import TensorCore
from adept.tensors.operands import conform, explain, plain
from adept.tensors.storage import Alias, alias_of, keep

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


_wrap = TensorCore._wrap


def apply(op: Op, *operands: Any, with_caches: bool = False) -> Tensor:
    """Run `op` on tensors and numbers, and add it to the graph and to any recording."""
    state = local.state
    if state.intercept is not None:
        operands = state.intercept(operands)
    arrays = []
    first: TensorCore | None = None
    uniform = True  # one device and dtype, and only plain numbers besides
    needs_grad = volatile = False
    for operand in operands:
        if isinstance(operand, TensorCore):
            if operand._alias is not None:
                operand._read()
                volatile = volatile or operand._alias.storage.writable
            array = operand._array
            if first is None:
                first, device, dtype = operand, operand._device, array.dtype
            elif array.dtype is not dtype or operand._device is not device:
                uniform = False
            if operand._requires_grad:
                needs_grad = True
            arrays.append(array)
        else:
            if type(operand) is not float and type(operand) is not int and operand is not None:
                uniform = False
            arrays.append(operand)

    if first is None or not uniform or dtype.kind != "f":
        operands = _all_plain(op, operands, first)
        if first is None:
            raise TypeError(f"{op.name} needs a tensor. Make one with adept.tensor(...).")
        try:
            arrays, device = conform(op, operands)
        except (RuntimeError, MemoryError) as error:
            return _try_again(op, operands, error, with_caches)
    try:
        if op.fuses:
            result = device.backend.run_fused(op.forward, *arrays)
        else:
            result = device.backend.run(op.forward, *arrays)
    except Exception as error:
        return _try_again(op, operands, explain(op, operands, error), with_caches)

    ran_on, device = device, op.result_device(device)
    results = result if type(result) is tuple else (result,)
    outputs = []
    for array in results:
        outputs.append(_wrap(array, device))
    if isinstance(op, View):
        _share_values(op, operands[0], outputs[0], state)
    elif volatile:
        _unshare_values(operands, outputs)

    if needs_grad and not (state.grad_enabled and op.differentiable):
        needs_grad = False
        note_cut(op, operands)
    if needs_grad or state.recorders:
        if volatile:
            held = [*_hold(op, operands, arrays), *map(keep, outputs)]
        else:
            held = arrays
            held += results
        if not uniform:
            _hold_at_home(operands, held, ran_on)
        connect(op, operands, outputs, held, needs_grad)
    if with_caches:
        return cast("Tensor", tuple(outputs))
    if len(op.outputs) == 1:
        return outputs[0]
    return cast("Tensor", tuple(outputs[: len(op.outputs)]))


def apply_many(op: Op, *operands: Any, with_caches: bool = False) -> tuple[Tensor, ...]:
    """`apply`, for an op with several outputs, or whose caches are wanted after them."""
    return cast("tuple[Tensor, ...]", apply(op, *operands, with_caches=with_caches))


def connect(
    op: Op,
    operands: Sequence[Any],
    outputs: Sequence[Tensor],
    held: Sequence[Held],
    needs_grad: bool,
    context: Any = None,
) -> None:
    """Give fresh `outputs` their history. `held` has the operands' arrays, then the outputs'."""
    state = local.state
    recorders = state.recorders
    inputs: list[Any] = []
    parents: list[Node | None] = []
    targets: list[GradientKey | None] = []
    has_target = False
    for operand in operands:
        parent = target = None
        if isinstance(operand, TensorCore):
            value = operand._value or operand._current()
            wanted = needs_grad and operand._requires_grad
            if wanted and (op.takes_every_gradient or op.takes_gradient(len(inputs))):
                parent, has_target = operand._node, True
                target = value if parent is not None else value.identity or operand._identity()
            inputs.append(value)
        else:
            inputs.append(operand)
        parents.append(parent)
        targets.append(target)

    values: list[Value] = []
    call = Call(op, inputs, values, capture_site(3), state.scope, state.grad_enabled)
    node = Node(call, parents, targets, held, context, recorders) if has_target else None
    constants = op.constant_outputs
    if op.caches:
        constants = (*constants, *range(len(outputs) - len(op.caches), len(outputs)))
    for output in outputs:
        array = output._array
        has_grad = has_target and array.dtype.kind == "f" and len(values) not in constants
        value = Value(array, output._device, has_grad, Identity(output) if recorders else None)
        output._value, output._requires_grad, output._recorders = value, has_grad, recorders
        if has_grad:
            output._node = node
        values.append(value)

    if state.pack is not None:
        held = _pack(state.pack, call, node, held, [*operands, *outputs], recorders)
    for recorder in recorders:
        recorder.on_node(call, held, context)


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
    packed = packer.pack_call(call, held, tensors, saved)
    own.update({at: packed[at] for at in own})
    return packed


def report_failure(op: Op, operands: Sequence[Any], error: Exception) -> None:
    """Tell the recorders that an op raised."""
    state = local.state
    if state.recorders:
        inputs = [x._current() if isinstance(x, TensorCore) else x for x in operands]
        held = [keep(x) if isinstance(x, TensorCore) else x for x in operands]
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


def _try_again(op: Op, operands: Sequence[Any], error: Exception, with_caches: bool) -> Tensor:
    """Raise an op's error, unless it ran out of memory and offloading can free some."""
    try:
        if isinstance(error, MemoryError) and make_room():
            error.__traceback__ = None  # its frames hold what the op had allocated so far
            return apply(op, *operands, with_caches=with_caches)
        fail(op, operands, error)
    finally:
        del error


def _all_plain(op: Op, operands: Sequence[Any], like: TensorCore | None) -> tuple[Any, ...]:
    return tuple([plain(op, operand, like) for operand in operands])


def _hold_at_home(operands: Sequence[Any], held: list[Held], ran_on: Device) -> None:
    """A 0-d CPU operand visited the op's device, but what is held lives where its Value says."""
    for at, operand in enumerate(operands):
        if isinstance(operand, TensorCore) and operand._device is not ran_on:
            held[at] = operand._device.backend.cast(operand._held(), held[at].dtype)


def _share_values(op: View, parent: Tensor, view: Tensor, state: ThreadState) -> None:
    alias = alias_of(parent)
    if not op.differentiable:
        view._alias = Alias(alias.storage, alias.path)
    elif parent._requires_grad and not state.grad_enabled:
        view._alias = Alias(alias.storage, (*alias.path, op))
    else:
        base = parent if alias.base is None else alias.base
        view._alias = Alias(alias.storage, (*alias.path, op), base, (*alias.base_path, op))


def _unshare_values(operands: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    """An op may hand back its operand's own memory, which a later write must not reach."""
    for operand in operands:
        if isinstance(operand, TensorCore) and operand._alias is not None:
            storage = operand._alias.storage
            allocation = storage.device.backend.allocation
            for output in outputs:
                same_device = output._device is storage.device
                if same_device and allocation(output._array) == allocation(storage.array):
                    output._array = storage.hold(output._array)


def _hold(op: Op, operands: Sequence[Any], arrays: Sequence[Any]) -> list[Held]:
    """`arrays`, safe from later writes to the operands that they came from."""
    held = list(arrays)
    for at, operand in enumerate(operands):
        if isinstance(operand, TensorCore) and arrays[at] is operand._array:
            held[at] = keep(operand) if op.partial and at == 0 else operand._held()
    return held
