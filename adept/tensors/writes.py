"""Writing to tensors, and keeping views and histories in step with it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

import numpy as np

from adept.backend.cpu import CpuBackend
from adept.graph.hooks import GradientHooks
from adept.graph.op import ShapeError
from adept.graph.state import changed_state, local
from adept.graph.values import Value
from adept.ops.indexing import WHOLE, Region, Write, follow
from adept.ops.shape import Expand
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply, connect, fail
from adept.tensors.operands import explain
from adept.tensors.storage import Alias, alias_of, keep

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

Arguments = ParamSpec("Arguments")


def refresh(tensor: Tensor) -> None:
    """Derive a tensor afresh, after a write through another view of its values."""
    alias = tensor._alias
    assert alias is not None
    if alias.base is None:
        storage = alias.storage
        tensor._array = storage.device.backend.run(follow, storage.array, alias.path)
        tensor._new_version()
    else:
        view = alias.base
        with changed_state(grad_enabled=True):
            for op in alias.base_path:
                view = apply(op, view)
        tensor._array = view._array
        _adopt_history(tensor, view)
    alias.version = alias.storage.version


def assign(tensor: Tensor, result: Tensor) -> Tensor:
    """Make `tensor` become `result`, which an op computed from it."""
    if result._array.shape != tensor._array.shape:
        raise ShapeError(
            f"An in-place result of shape {result._array.shape} does not fit its tensor of shape "
            f"{tensor._array.shape}. Write `a = a + b` rather than `a += b`."
        )
    if result._array.dtype != tensor._array.dtype or result._device is not tensor._device:
        if result.dtype.category > tensor.dtype.category:
            raise RuntimeError(
                f"An in-place result of dtype {result.dtype.name} does not fit its "
                f"{tensor.dtype.name} tensor. Convert the tensor first, as with .float()."
            )
        result = result.to(tensor._device, tensor.dtype)
    if tensor._alias is not None and tensor._alias.base is not None:
        write(tensor, WHOLE, result)
        return tensor
    _check_writable(tensor, tensor)
    store(tensor, result._held())
    if local.state.grad_enabled or not tensor._requires_grad:
        _adopt_history(tensor, result)
    return tensor


def store(tensor: Tensor, array: Any) -> None:
    """Change all of a tensor's values, and not its history. Nobody may overwrite `array`."""
    alias = tensor._alias
    if alias is None:
        tensor._array = array
        tensor._new_version()
    elif alias.path:
        alias.storage.write(alias.path, WHOLE, array, ())
    else:
        alias.storage.replace(array)
    tensor._read()


def write(tensor: Tensor, region: Region, value: Any, indices: Sequence[Tensor] = ()) -> None:
    """Set a region of `tensor` to `value`: a number, or a tensor on the same device."""
    state = local.state
    alias = alias_of(tensor)
    base = tensor if alias.base is None else alias.base
    base._read()
    _check_writable(tensor, base)
    op = Write(alias.base_path, region)
    operands = (base, value, *indices)
    sources = [x._held() if isinstance(x, TensorCore) else x for x in operands[1:]]
    needs_grad = state.grad_enabled and any(getattr(x, "_requires_grad", False) for x in operands)
    before = keep(base) if state.recorders else None
    inputs = [_stand_in(x) if isinstance(x, TensorCore) else x for x in operands]
    try:
        alias.storage.write(alias.path, region, sources[0], sources[1:])
    except (ValueError, IndexError) as error:
        fail(op, operands, explain(op, (tensor, value), error))
    written = base._wrap(base._read(), base._device)
    if needs_grad or state.recorders:
        after = keep(base) if state.recorders else None
        connect(op, inputs, [written], [before, *sources, after], needs_grad)
    if state.grad_enabled or not base._requires_grad:
        _adopt_history(base, written)


def rebind(tensor: Tensor, source: Tensor) -> None:
    """`tensor.data = source`: from now on it shows, and shares, the values of `source`."""
    shared = alias_of(source)
    array = source._read()
    changed_kind = array.shape != tensor._array.shape or source._device is not tensor._device
    if tensor._node is not None and changed_kind:
        raise RuntimeError(
            "The new .data of a computed tensor must keep its shape and device, "
            "which its gradient has to match."
        )
    tensor._array, tensor._device = array, source._device
    tensor._alias = Alias(shared.storage, shared.path)
    tensor._new_version()


def layout(tensor: Tensor) -> np.ndarray[Any, Any] | None:
    """An empty array with the strides that PyTorch would give a view; None for a whole tensor.

    Our own arrays' strides say nothing, since they may be shared or broadcast.
    """
    alias = tensor._alias
    if alias is None or not alias.path:
        return None
    ghost = np.empty(alias.storage.array.shape, dtype=np.bool_)
    strided: np.ndarray[Any, Any] = follow(CpuBackend.xp, ghost, alias.path)
    return strided


def in_place(
    function: Callable[Concatenate[Tensor, Arguments], Tensor],
) -> Callable[Concatenate[Tensor, Arguments], Tensor]:
    """The form of `function` that writes its result to its first argument, such as `add_`."""

    @functools.wraps(function)
    def method(self: Tensor, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Tensor:
        return assign(self, function(self, *args, **kwargs))

    method.__name__ = method.__qualname__ = f"{function.__name__}_"
    method.__doc__ = f"In-place `{function.__name__}`. {function.__doc__}"
    return method


def _stand_in(tensor: TensorCore) -> Tensor:
    """A tensor's present place in the graph, to use as an operand once it has moved on."""
    twin = tensor._wrap(tensor._array, tensor._device)
    twin._value = tensor._current()
    twin._requires_grad, twin._node = tensor._requires_grad, tensor._node
    return twin


def _check_writable(tensor: Tensor, base: Tensor) -> None:
    if base._requires_grad and base._node is None and local.state.grad_enabled:
        what = "A leaf" if tensor is base else "A view of a leaf"
        raise RuntimeError(
            f"{what} that requires grad cannot be changed in place. "
            "Do it inside `with adept.no_grad():`, or change a clone()."
        )
    alias = tensor._alias
    if alias is not None and any(isinstance(op, Expand) for op in alias.path):
        view = np.empty(alias.storage.array.shape, dtype=np.bool_)
        for op in alias.path:
            if isinstance(op, Expand) and math.prod(op.shape) > view.size:
                raise RuntimeError(
                    "An expanded tensor cannot be written to, since several of its elements "
                    "are one and the same. Write to a clone()."
                )
            view = op.forward(CpuBackend.xp, view)


def _adopt_history(tensor: Tensor, source: Tensor) -> None:
    """`tensor` stays who it is, but its values now come from the op that made `source`."""
    old_node, old = tensor._node, tensor._value
    tensor._node, tensor._requires_grad = source._node, source._requires_grad
    tensor._value, tensor._recorders = source._value, source._recorders
    if old is None:
        return
    if tensor._value is None:
        tensor._value = Value(tensor._array, tensor._device, tensor._requires_grad, None)
    if tensor._value is not old:
        tensor._value.identity = old.identity
    hooks = old_node.hooks.get(old) if old_node is not None and old_node.hooks else None
    if hooks is not None and hooks.retainer is not None and tensor._node is not None:
        hooks_of(tensor).retainer, hooks.retainer = hooks.retainer, None


def hooks_of(tensor: Tensor) -> GradientHooks:
    """Where hooks on the tensor's current version go."""
    value, node = tensor._current(), tensor._node
    if node is None:
        tensor._hooks = tensor._hooks or GradientHooks()
        return tensor._hooks
    node.hooks = node.hooks or {}
    return node.hooks.setdefault(value, GradientHooks())
