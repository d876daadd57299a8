"""Running any op: with promotion, on any device, as a view, or with several results."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from numpy import ndarray

from adept.backend.base import Array, Backend, HostArray, Shape
from adept.backend.devices import CPU, Device
from adept.backend.dtypes import DType, bfloat16, common_dtype, float16
from adept.backend.gpu import tf32
from adept.graph.cuts import note_cut
from adept.graph.op import Op, View
from adept.graph.recorder import join_tapes, open_tapes
from adept.graph.state import ThreadState, local, uncast
from adept.graph.values import Held
from adept.ops.half import forward_for
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch.autocast import cast_operands
from adept.tensors.dispatch.fast_path import apply_fast
from adept.tensors.dispatch.history import connect, make_room_or_fail
from adept.tensors.dispatch.operands import conform, explain, is_operand, plain, result_type
from adept.tensors.memory.exposed import freeze_around, same_bits
from adept.tensors.memory.layout import shortcut
from adept.tensors.memory.storage import Alias, Path, alias_of

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

_LONGEST_PATH = 32


def apply(op: Op, *operands: Any) -> Tensor:
    """Run `op` on tensors and numbers, and add it to the graph and to any recording."""
    if op.has_fast_path and (result := apply_fast(op, operands)) is not None:
        return result
    return _apply(op, operands)


def _in_derivative(op: Op, *operands: Any) -> Any:
    """`apply`, except that a derivative which was given bare arrays needs only `forward`."""
    if type(operands[0]) is ndarray:
        return op.forward(CPU._backend.xp, *operands)
    return apply(op, *operands)


Op.apply = _in_derivative


def operator(op: Op) -> Callable[[Tensor, Operand], Tensor]:
    """The method behind `tensor <op> other`: `apply`, with no further frame to pass and inspect."""

    def method(self: Tensor, other: Operand) -> Any:
        if op.has_fast_path and (result := apply_fast(op, (self, other))) is not None:
            return result
        return _apply(op, (self, other)) if is_operand(other) else NotImplemented

    return method


def apply_in(dtype: DType | None, op: Op, input: Tensor) -> Tensor:
    """`apply`, for a function with a `dtype=`, which outranks autocast."""
    if dtype is None:
        return apply(op, input)
    with uncast():
        return apply(op, input.to(dtype))


def apply_many(op: Op, *operands: Any, with_caches: bool = False) -> tuple[Tensor, ...]:
    """`apply`, for an op with several outputs, or whose caches are wanted after them."""
    return cast("tuple[Tensor, ...]", _apply(op, operands, with_caches))


def _apply(op: Op, operands: Sequence[Any], with_caches: bool = False) -> Tensor:
    """Unwrap the operands, run `op.forward` on their arrays, wrap the results and connect them."""
    state = local.state
    if state.intercept is not None:
        operands = state.intercept(operands)
    if state.autocast.enabled:
        operands = cast_operands(op.name, operands)
    if open_tapes:
        join_tapes(operands)
    arrays: list[Any] = []
    first: TensorCore | None = None
    uniform = True  # one device and dtype, and only masks, indices and plain numbers besides
    needs_grad = volatile = False
    for operand in operands:
        if isinstance(operand, TensorCore):
            if operand._alias is not None:
                if operand._alias.storage.writable:
                    volatile = True
                    operand._alias.storage.is_exposed()  # which may make it private again
                operand._live_array()
                volatile = volatile or operand._alias.storage.writable
            array = operand._array
            if first is None:
                first, device, dtype = operand, operand._device, array.dtype
            elif array.dtype is not dtype or operand._device is not device:
                is_exempt = array.dtype.kind in "bi" and len(arrays) in op.unpromoted_positions
                uniform = uniform and is_exempt and operand._device is device
            if operand._requires_grad:
                needs_grad = True
            arrays.append(array)
        else:
            if type(operand) is not float and type(operand) is not int and operand is not None:
                uniform = False
            arrays.append(operand)

    forward = op.forward
    is_as_given = first is not None and uniform and dtype.kind == "f"  # bfloat16's is not
    if not is_as_given:
        operands = _all_plain(op, operands, first)
        if first is None:
            raise TypeError(f"{op.name} needs a tensor. Make one with adept.tensor(...).")
        if op.scales and _would_round_a_scale(operands):
            half = result_type(*operands)
            return _apply(op, [operand.float() for operand in operands]).to(half)
        try:
            arrays, device = conform(op, operands)
        except (RuntimeError, MemoryError) as error:
            make_room_or_fail(op, operands, error)
            return _apply(op, operands, with_caches)
        forward = forward_for(op, arrays)
    try:
        if device is CPU:
            result = device._backend.run(forward, *arrays)
        else:
            result = _run_on_gpu(device._backend, op, forward, arrays, state)
    except Exception as error:
        make_room_or_fail(op, operands, explain(op, operands, error))
        return _apply(op, operands, with_caches)

    ran_on, device = device, op.result_device(device)
    results = result if type(result) is tuple else (result,)
    outputs = []
    for array in results:
        outputs.append(TensorCore._wrap(array, device))
    if isinstance(op, View):
        _share_values(op, operands[0], arrays[0], outputs[0], state)
    else:
        if volatile:
            _unshare_values(operands, outputs)
        for output in outputs:
            output._array = device._backend.compact(output._array)

    if needs_grad and not (state.grad_enabled and op.differentiable):
        needs_grad = False
        note_cut(op, operands)
    if needs_grad or state.recorders:
        held = _hold(op, operands, arrays, outputs[0]) if volatile else arrays
        for output in outputs:
            held.append(freeze_around(output, output._array.size) if volatile else output._array)
        if not uniform:
            _hold_at_home(operands, held, ran_on)
        promoted = None if is_as_given else _promoted(operands, arrays)
        connect(op, operands, outputs, held, needs_grad, promoted=promoted)
    if with_caches:
        return cast("Tensor", tuple(outputs))
    if len(op.outputs) == 1:
        return outputs[0]
    return cast("Tensor", tuple(outputs[: len(op.outputs)]))


@functools.cache
def _load_kernels() -> None:
    """Fill the table that `run_kernel` reads. Only programs with a GPU pay for that."""
    import adept.ops.kernels  # noqa: F401


def _run_on_gpu(
    gpu: Backend, op: Op, forward: Callable[..., Any], arrays: list[Any], state: ThreadState
) -> Any:
    """By the op's own kernels if it has any, and with the TF32 setting that is its to follow."""
    _load_kernels()
    outer = tf32.thread.products
    try:
        tf32.thread.products = "rnn" if state.scope.is_recurrent else op.products
        result = gpu.run_kernel(op, arrays)
        if result is None:
            result = (gpu.run_fused if op.fuses else gpu.run)(forward, *arrays)
        return result
    finally:
        tf32.thread.products = outer


def _all_plain(op: Op, operands: Sequence[Any], like: TensorCore | None) -> tuple[Any, ...]:
    return tuple([plain(op, operand, like) for operand in operands])


def _promoted(operands: Sequence[Any], arrays: Sequence[Any]) -> dict[int, Any]:
    tensors = (at for at, operand in enumerate(operands) if isinstance(operand, TensorCore))
    return {at: arrays[at].dtype for at in tensors if arrays[at].dtype != operands[at]._array.dtype}


def _hold_at_home(operands: Sequence[Any], held: list[Held], ran_on: Device) -> None:
    """A 0-d CPU operand visited the op's device, but what is held lives where its Value says."""
    for at, operand in enumerate(operands):
        if isinstance(operand, TensorCore) and operand._device is not ran_on:
            held[at] = operand._device._backend.cast(operand._frozen_array(), held[at].dtype)


def _would_round_a_scale(operands: Sequence[Any]) -> bool:
    """Whether half precision meets a wider 0-d tensor, which it might round to 0 or inf."""
    arrays = [x._array for x in operands if isinstance(x, TensorCore)]
    has_scale = any(not x.ndim and x.itemsize > 2 for x in arrays)
    return has_scale and len(arrays) == 2 and common_dtype(arrays) in (float16, bfloat16)


def _share_values(op: View, parent: Tensor, seen: Array, view: Tensor, state: ThreadState) -> None:
    alias = alias_of(parent)
    storage, base = alias.storage, alias.base
    if not op.differentiable:
        view._alias = Alias(storage, _shortened(storage.array.shape, alias.path))
    elif parent._requires_grad and not state.grad_enabled:
        view._alias = Alias(storage, _shortened(storage.array.shape, (*alias.path, op)))
    else:
        base, to_base = parent if base is None else base, len(alias.path) - len(alias.base_path)
        base_path = _shortened(storage.array.shape, (*alias.base_path, op), to_base == 0)
        view._alias = Alias(storage, alias.path[:to_base] + base_path, base, base_path)
    if view._alias.version != alias.version or parent._array is not seen:
        view._alias.version = -1  # another thread has written meanwhile


def _shortened(shape: Shape, path: Path, is_contiguous: bool = True) -> Path:
    """Every write follows the path, so a loop that takes views of views must not let it grow."""
    return shortcut(shape, path) if is_contiguous and len(path) > _LONGEST_PATH else path


def _unshare_values(operands: Sequence[Any], outputs: Sequence[Tensor]) -> None:
    """An op may hand back its operand's own memory, which a later write must not reach."""
    for operand in operands:
        if isinstance(operand, TensorCore) and operand._alias is not None:
            allocation = operand._device._backend.allocation
            for output in outputs:
                same_device = output._device is operand._device
                if same_device and allocation(output._array)[0] == allocation(operand._array)[0]:
                    output._array = operand._alias.storage.freeze(output._array)


def _hold(op: Op, operands: Sequence[Any], arrays: Sequence[Any], result: Tensor) -> list[Held]:
    """`arrays`, safe from later writes to the operands that they came from."""

    def gives_the_result(earlier: HostArray) -> bool:
        return same_bits(CPU._backend.run(op.forward, earlier, *arrays[1:]), result._array)

    held = list(arrays)
    own = [
        at for at, x in enumerate(operands) if isinstance(x, TensorCore) and x._array is arrays[at]
    ]
    for at in own:
        if op.partial and at == 0:
            held[at] = freeze_around(operands[at], result._array.size, gives_the_result)
        else:
            held[at] = operands[at]._frozen_array()
    for at in own:
        operands[at]._live_array()  # holding another may have found a write from outside
    return held
