"""One call of a custom function, as an op that the engine and the viewer treat like any other."""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import textwrap
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.autograd.nesting import Slot, leaves, map_nested
from adept.backend.devices import Device
from adept.backend.dtypes import DType
from adept.backend.foreign import type_name
from adept.graph.node import Call, Node, clock
from adept.graph.op import Op, ShapeError
from adept.graph.state import changed_state, local
from adept.graph.values import Value
from adept.records.data import NotKeptError
from adept.records.ops import Role
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.autograd.context import CallState
    from adept.autograd.function import Function

_PLAIN = (
    int, float, complex, str, bytes, type(None), type(...), slice, range, enum.Enum, DType, Device,
    np.generic, np.dtype,
)  # fmt: skip
_PLAIN_OR_ARRAY: Any = (*_PLAIN, np.ndarray)


class _Foreign:
    """A user's object, held weakly: it may hold tensors, and a trace must not."""

    def __init__(self, item: Any) -> None:
        self.kind = type(item).__name__
        self.find: Callable[[], Any]
        try:
            self.find = weakref.WeakMethod(item) if inspect.ismethod(item) else weakref.ref(item)
        except TypeError:
            self.find = lambda: None


def outline(item: Any, tensors: list[Tensor]) -> Any:
    """`item` with a Slot for each tensor in its lists and tuples, which go into `tensors`."""

    def slot(tensor: Tensor) -> Slot:
        tensors.append(tensor)
        return Slot(len(tensors) - 1)

    return map_nested(Tensor, slot, item)


def _for_trace(item: Any, depth: int = 0) -> Any:
    """A copy of `item` that keeps no tensor alive."""
    if isinstance(item, (Slot, *_PLAIN)):
        return item
    if isinstance(item, np.ndarray) and item.dtype != object and item.size <= 4096:
        return item.copy()
    if isinstance(item, type | FunctionType | BuiltinFunctionType):
        if "<" not in item.__qualname__ and not getattr(item, "__closure__", None):
            return item  # its module holds it anyway
    elif depth < 8 and isinstance(item, list | tuple):
        parts = [_for_trace(each, depth + 1) for each in item]
        return getattr(type(item), "_make", type(item))(parts)
    elif depth < 8 and type(item) is dict and all(isinstance(key, _PLAIN) for key in item):
        return {key: _for_trace(each, depth + 1) for key, each in item.items()}
    return _Foreign(item)


class FunctionOp(Op):
    """Traces hold this, so all that may hold a tensor, such as `ctx`, is on the node instead."""

    roles = frozenset({Role.CUSTOM})
    differentiable = is_opaque = True

    def __init__(self, function: type[Function], arguments: tuple[Any, ...]) -> None:
        self._function = _for_trace(function)
        self._arguments = tuple(_for_trace(argument) for argument in arguments)
        self._argument_names = function._argument_names(len(arguments))
        self._code = getattr(inspect.unwrap(function.backward), "__code__", None)
        self._results: tuple[Any, ...] = ()
        self._other_results = ""  # those that are no tensors, as text
        self._saved: tuple[int, ...] = ()
        self._autocast = local.state.autocast.afresh()
        self.started = next(clock)  # before forward ran
        self.dirty: list[int] = []  # the inputs that forward changed in place
        self.written_back: list[int] = []  # the results that then go into a view's base
        inputs = []
        for name, argument in zip(self._argument_names, arguments):
            count = len(leaves(Slot, argument))
            inputs += [name] if type(argument) is Slot else [f"{name}_{i}" for i in range(count)]
        # Other ops have these on their classes.
        vars(self).update(name=function.__name__, inputs=tuple(inputs))

    def complete(
        self,
        results: Sequence[Any],
        caches: int,
        saved: Sequence[int],
        constants: Sequence[int],
        cast_gradients: bool,
    ) -> None:
        """Fill in what is known only once forward has run."""
        self._results = tuple(_slots_only(result) for result in results)
        self._other_results = _plain_text(results)
        self._saved = tuple(sorted(set(saved)))
        count = len(leaves(Slot, self._results))
        vars(self).update(
            outputs=("out",) if count == 1 else tuple(f"out_{i}" for i in range(count)),
            caches=tuple(f"saved_{i}" for i in range(caches)),
            constant_outputs=tuple(constants),
            casts_gradients=cast_gradients,
        )

    def backward_source(self) -> str:
        """The text of the class's `backward`; empty if Python cannot find it."""
        return "" if self._code is None else _source_of(self._code, self._code.co_filename)

    def rerun(self, *tensors: Tensor) -> list[Tensor]:
        """Call the function again, on other tensors. Gives the tensors among its results."""

        def find(foreign: _Foreign) -> Any:
            found = foreign.find()
            if found is None:
                raise NotKeptError(
                    f"{self.name} cannot be run again: a {foreign.kind} that it needs was not kept."
                )
            return found

        kept = (self._function, self._arguments)
        function, arguments = map_nested(_Foreign, find, kept, dicts=True)
        arguments = map_nested(Slot, lambda slot: tensors[slot.position], arguments)
        with changed_state(autocast=self._autocast.afresh()):
            results = function.apply(*arguments)
        if _plain_text(results) != self._other_results:
            raise RuntimeError(
                f"{self.name} returned {self._other_results} beside its tensors when it was "
                f"traced, and returns {_plain_text(results)} for these inputs. Trace again."
            )
        return leaves(Tensor, results)

    def takes_gradient(self, position: int) -> bool:
        return True

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return self._saved

    def arguments(self) -> dict[str, Any]:
        pairs = zip(self._argument_names, self._arguments)
        return {
            name: copy.copy(argument)
            for name, argument in pairs
            if not leaves(Slot, argument) and not leaves(_Foreign, argument, dicts=True)
        }

    def derive(
        self, node: Node, grads: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """Run the user's backward, and check what it returns."""
        function, ctx, state = node.context
        state.running = weakref.ref(node)
        ctx.needs_input_grad = needs_by_argument(self._arguments, node.needs)

        def incoming(slot: Slot) -> Tensor | None:
            return _incoming(state, grads[slot.position], node.call.outputs[slot.position])

        returned = function.backward(ctx, *map_nested(Slot, incoming, self._results))
        gradients: list[Tensor | None] = [None] * len(needs)
        for at, gradient in enumerate(self._one_per_argument(returned)):
            label = f"argument {at} ({self._argument_names[at]})"
            self._collect(self._arguments[at], gradient, label, node, gradients)
        return gradients

    def push_forward(
        self, context: Any, call: Call, given: Mapping[int, Tensor], tensor_at: Callable[[int], Any]
    ) -> list[Tensor | None]:
        """Run the user's `jvp` on the tangents `given`, and check what it returns."""
        function, ctx, state = context

        def incoming(argument: Any) -> Any:
            if type(argument) is Slot:
                return _incoming(
                    state, given.get(argument.position), call.inputs[argument.position]
                )
            return [incoming(each) for each in argument] if leaves(Slot, argument) else None

        state.in_jvp = tuple(kept and tensor_at(kept.position) for kept in state.for_forward)
        try:
            returned = function.jvp(ctx, *map(incoming, self._arguments))
        finally:
            state.in_jvp = None
        returned = returned if isinstance(returned, list | tuple) else [returned]
        if len(returned) != len(self._results):
            raise RuntimeError(
                f"{self.name}.jvp must return one tangent or None for each output of forward: "
                f"{len(self._results)}, not {len(returned)}."
            )
        found: list[Tensor | None] = [None] * len(call.results)
        for result, tangents in zip(self._results, returned):
            if tangents is None:
                continue
            slots, tensors = leaves(Slot, result), leaves(Tensor, tangents)
            shapes = [call.outputs[slot.position].shape for slot in slots]
            if [each.shape for each in tensors] != shapes:
                raise ShapeError(f"{self.name}.jvp must return tensors of the shapes {shapes}.")
            for slot, tangent in zip(slots, tensors):
                found[slot.position] = tangent
        return found

    def _one_per_argument(self, returned: Any) -> Sequence[Any]:
        count = len(self._arguments)
        takes_one_list = count == 1 and isinstance(self._arguments[0], list | tuple)
        if not isinstance(returned, list | tuple):
            returned = (returned,)
        elif takes_one_list:
            wrapped = len(returned) == 1 and not isinstance(returned[0], Tensor)
            returned = returned if wrapped else (returned,)
        # A surplus None is for an optional argument that this call left out.
        if len(returned) < count or any(each is not None for each in returned[count:]):
            raise RuntimeError(
                f"{self.name}.backward must return one gradient or None for each argument of "
                f"forward: {count} ({', '.join(self._argument_names)}), not {len(returned)}."
            )
        return list(returned[:count])

    def _collect(
        self, argument: Any, gradient: Any, label: str, node: Node, found: list[Tensor | None]
    ) -> None:
        if gradient is None:
            return
        said = f"{self.name}.backward returned"
        if type(argument) is Slot:
            if not isinstance(gradient, Tensor):
                kind = type_name(gradient)
                raise TypeError(f"{said} a {kind} for {label}, which takes a tensor or None.")
            if node.needs[argument.position]:
                _check_fits(gradient, node.call.inputs[argument.position], said, label)
                found[argument.position] = gradient._frozen_copy()
        elif not leaves(Slot, argument):
            raise RuntimeError(f"{said} a gradient for {label}, which is no tensor. Return None.")
        elif not isinstance(gradient, list | tuple) or len(gradient) != len(argument):
            got = f"a list of {len(gradient)}" if isinstance(gradient, list | tuple) else "no list"
            raise RuntimeError(f"{said} {got} for {label}, which is a list of {len(argument)}.")
        else:
            for at, pair in enumerate(zip(argument, gradient)):
                self._collect(pair[0], pair[1], f"item {at} of {label}", node, found)


@functools.lru_cache(maxsize=64)
def _source_of(code: CodeType, file: str) -> str:
    """Code objects from different files can be equal, so the file is part of the key."""
    try:
        return textwrap.dedent(inspect.getsource(code))
    except OSError:
        return ""


def needs_by_argument(arguments: Sequence[Any], needs: Sequence[bool]) -> tuple[bool, ...]:
    return tuple(any(needs[slot.position] for slot in leaves(Slot, each)) for each in arguments)


def _plain_text(results: Any) -> str:
    found = leaves(_PLAIN_OR_ARRAY, results, dicts=True)
    return repr([each.tolist() if isinstance(each, np.ndarray) else each for each in found])


def _slots_only(result: Any) -> Any:
    if type(result) is Slot:
        return result
    return [_slots_only(each) for each in result] if leaves(Slot, result) else None


def _incoming(state: CallState, gradient: Tensor | None, output: Value) -> Tensor | None:
    if gradient is not None:
        return gradient._frozen_copy()  # others may share it, and backward may write to it
    if not state.materialize:
        return None
    zeros = output.device._backend.run(lambda xp: xp.zeros(output.shape, dtype=output.array_dtype))
    return Tensor._wrap(zeros, output.device)


def _check_fits(gradient: Tensor, value: Value, said: str, label: str) -> None:
    shape = gradient._array.shape
    sizes = zip(reversed(value.shape), reversed(shape))
    # A gradient of the shape that the input was broadcast to is fine: the engine sums it.
    if len(shape) < len(value.shape) or any(own not in (1, given) for own, given in sizes):
        raise ShapeError(
            f"{said} a gradient of shape {shape} for {label}, which has shape {value.shape}."
        )
    if gradient.device is not value.device and shape and value.shape:
        raise RuntimeError(
            f"{said} a gradient on {gradient.device.label} for {label}, "
            f"which is on {value.device.label}."
        )
