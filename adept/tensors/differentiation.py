"""Starting a backward pass from tensors, and writing its results to `.grad`."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, cast

from adept.backend.devices import CPU
from adept.backend.foreign import refuse_pytorch, type_name
from adept.graph.backward import BackwardPass, FreedGraphError, Root
from adept.graph.hooks import Hook, RemovableHandle
from adept.graph.node import Node, clock
from adept.graph.op import ShapeError
from adept.graph.saving import with_room
from adept.graph.sites import capture_site
from adept.graph.state import changed_state, local
from adept.graph.values import Identity, Value
from adept.tensors.core import TensorCore
from adept.tensors.memory.journal import remember, remember_entries
from adept.tensors.memory.storage import WRITING
from adept.tensors.memory.writes import hooks_of, store
from adept.tensors.staleness import note_added, stale_updates

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def as_root(tensor: Any) -> Tensor:
    """The tensor that a user means: itself, or the one behind a handle such as a Variable."""
    if not isinstance(tensor, TensorCore) and hasattr(tensor, "_as_tensor"):
        tensor = tensor._as_tensor()
    if not isinstance(tensor, TensorCore):
        refuse_pytorch("backward", tensor)
        kind = f"{type(tensor).__module__}.{type(tensor).__name__}".removeprefix("builtins.")
        hint = " Leave out .item() and .numpy()." if kind.startswith(("float", "numpy")) else ""
        raise TypeError(f"Backward starts from a tensor, such as a loss, not {kind}.{hint}")
    tensor._current_value()
    return cast("Tensor", tensor)


def check_root(tensor: Any) -> Tensor:
    """`as_root`, for a tensor that must have a graph behind it."""
    root = as_root(tensor)
    if not root._requires_grad:
        raise RuntimeError(
            "This tensor does not require grad, so there is nothing to differentiate. Give an "
            "input requires_grad=True, and compute it outside no_grad() and without detach()."
        )
    return root


def ones_for(value: Value) -> Tensor:
    shape, dtype = value.shape, value.array_dtype
    ones = with_room(value.device._backend.run, lambda xp: xp.ones(shape, dtype=dtype))
    return TensorCore._wrap(ones, value.device)


def seed_for(value: Value, node: Node | None, gradient: Tensor | None) -> Tensor:
    """The gradient that a pass from `value`, which `node` made, starts with."""
    shape = value.shape
    if gradient is None:
        if math.prod(shape) != 1:
            raise RuntimeError(
                f"Backward needs a scalar, but this tensor has shape {shape}. Reduce it, as with "
                ".sum(), or pass gradient= (in a magic: -g) with that shape."
            )
        return ones_for(value)
    if not isinstance(gradient, TensorCore) and not hasattr(gradient, "_as_tensor"):
        raise TypeError(f"gradient= must be a tensor, not {type_name(gradient)}.")
    gradient = as_root(gradient)
    if gradient._array.shape != shape:
        raise ShapeError(
            f"gradient= has shape {gradient._array.shape}, but the tensor has shape {shape}."
        )
    keeps_dtype = node is not None and not node.call.op.casts_gradients
    return gradient.to(value.device, None if keeps_dtype else value.dtype)._frozen_copy()


def make_root(tensor: Tensor, gradient: Tensor | None) -> Root:
    tensor = check_root(tensor)
    node, value = tensor._node, tensor._current_value()
    return Root(node, tensor._gradient_key(), value, seed_for(value, node, gradient))


def start_pass(
    tensors: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    inputs: Sequence[Tensor] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> BackwardPass:
    """A pass that the recorders know about, ready to run."""
    if len(gradients) != len(tensors):
        raise RuntimeError(f"Got {len(tensors)} tensors but {len(gradients)} gradients for them.")
    tensors = [as_root(tensor) for tensor in tensors]
    for position, tensor in enumerate(inputs or ()):
        if not isinstance(tensor, TensorCore):
            raise TypeError(f"Input {position} must be a tensor, not {type_name(tensor)}.")
        if not tensor.requires_grad:
            raise RuntimeError(f"Input {position} does not require grad, so it has no gradient.")
    try:
        backward = BackwardPass(
            [make_root(tensor, gradient) for tensor, gradient in zip(tensors, gradients)],
            wanted=None if inputs is None else {tensor._gradient_key() for tensor in inputs},
            create_graph=create_graph,
            retain_graph=create_graph if retain_graph is None else retain_graph,
        )
    except FreedGraphError:
        for loop in local.state.loops:
            loop.on_freed_graph(tensors[0])
        raise
    backward.announce([*local.state.recorders, *(r for t in tensors for r in t._recorders)])
    return backward


def commit(backward: BackwardPass, inputs: Sequence[Tensor] | None = None) -> None:
    """Add a finished pass's results to `.grad`, unless that has been done."""
    if backward.is_committed:
        return
    if inputs is None:
        leaves = [(k.tensor(), g) for k, g in backward.results.items() if isinstance(k, Identity)]
        found = [(leaf, g) for leaf, g in leaves if leaf is not None and leaf._requires_grad]
    else:
        keyed = [(tensor, backward.results.get(tensor._gradient_key())) for tensor in inputs]
        found = [(tensor, gradient) for tensor, gradient in keyed if gradient is not None]
    add_to_grad(dict([*backward.retained, *found]).items(), backward.create_graph, backward)


def add_to_grad(
    gradients: Iterable[tuple[Tensor, Tensor]], with_history: bool, backward: BackwardPass
) -> None:
    """All the sums are made before any is written, so that an error changes nothing."""
    state = local.state
    recorders = state.recorders if with_history else ()
    with WRITING:  # passes on several threads may add to one `.grad`
        with changed_state(grad_enabled=with_history, recorders=recorders):
            totals = [(tensor, _plus_grad(tensor, gradient)) for tensor, gradient in gradients]
        for notify in backward.before_commit:
            notify(totals)
        try:
            _write_grads(totals, with_history, state.running)
            backward.is_committed = True
        except KeyboardInterrupt:
            backward.is_committed = True
            _write_grads(totals, with_history, state.running)  # all of them, rather than some
            raise
    for committed in backward.after_commit:
        committed()


def _write_grads(
    totals: Sequence[tuple[Tensor, Tensor]], with_history: bool, running: BackwardPass | None
) -> None:
    site, order = capture_site(), next(clock)
    for tensor, total in totals:
        stale = 0 if tensor._grad is None else stale_updates(tensor)
        tensor._identity()
        remember(tensor)
        if running is not None:
            running.undo.append(_grad_restorer(tensor))
        if with_history:
            tensor._grad = total._frozen_copy()
        elif tensor._grad is None or tensor._grad._requires_grad:
            tensor._grad = tensor._wrap(total._frozen_array(), total._device)
        else:
            store(tensor._grad, total._frozen_array())  # in place, as whoever holds `.grad` expects
        note_added(tensor, stale, site, order)


def _plus_grad(tensor: Tensor, gradient: Tensor) -> Tensor:
    """What `.grad` is to become. The tensor may have been moved or cast since the forward pass."""
    if gradient._device is not tensor._device or gradient._array.dtype != tensor._array.dtype:
        gradient = gradient.to(tensor)
    if tensor._grad is not None:
        return tensor._grad + gradient
    is_whole = gradient._device is CPU and gradient._array.base is None
    return gradient if is_whole else gradient._compact()


def _grad_restorer(tensor: Tensor) -> Callable[[], None]:
    """A function that puts `.grad` back as it is now."""
    reference, grad = weakref.ref(tensor), tensor._grad
    array = None if grad is None else grad._frozen_array()

    def restore() -> None:
        owner = reference()
        if owner is not None:
            owner._grad = grad
        if grad is not None and grad._array is not array:
            store(grad, array)

    return restore


def as_list(tensors: Any) -> list[Any]:
    """One tensor, or several, as a list."""
    several = isinstance(tensors, Iterable) and not hasattr(tensors, "shape")
    return list(tensors) if several and not isinstance(tensors, str) else [tensors]


def run_backward(
    tensors: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    inputs: Tensor | Iterable[Tensor] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> None:
    listed = None if inputs is None else as_list(inputs)
    if listed is not None and not listed:
        raise RuntimeError("inputs= cannot be empty. Leave it out to reach every leaf.")
    backward = start_pass(tensors, gradients, listed, retain_graph, create_graph)
    backward.run()
    commit(backward, listed)


def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Iterable[Tensor] | None = None,
) -> None:
    """Add this tensor's gradient with respect to each leaf to that leaf's `.grad`.

    A tensor that is not a scalar needs `gradient`, of its own shape. Saved arrays are freed
    unless `retain_graph`. With `create_graph` the gradients can be differentiated in turn.
    `inputs` limits which tensors get a gradient.
    """
    run_backward([self], [gradient], inputs, retain_graph, create_graph)


def register_hook(self: Tensor, hook: Hook) -> RemovableHandle:
    """Call `hook(grad)` when this tensor's gradient is complete. It may return a replacement."""
    if not self._wants_gradient():
        raise RuntimeError("A tensor that does not require grad has no gradient to hook.")
    functions = hooks_of(self).functions
    if local.state.journal is not None and self._epoch < local.state.journal.epoch:
        remember_entries(functions)
    return RemovableHandle(functions, hook)


def retain_grad(self: Tensor) -> None:
    """Have backward write `.grad` on this tensor although it is not a leaf."""
    if not self._wants_gradient():
        raise RuntimeError("A tensor that does not require grad has no gradient to retain.")
    if self._node is not None or self._is_on_tape():
        hooks_of(self).retainer = weakref.ref(self)
