"""The part of a trace that lies behind one tensor, with one backward pass through it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from adept.autograd.tape import Tape
from adept.backend.base import Array
from adept.graph.backward import BackwardPass, FreedGraphError
from adept.graph.node import Call, reachable
from adept.graph.scopes import Place
from adept.graph.state import local, unobserved
from adept.graph.values import NOT_KEPT, Held, Value, fetch
from adept.ops.conversion import MakeLeaf, Transfer
from adept.tensors.differentiation import as_root, check_root, make_root, seed_for
from adept.tensors.memory.exposed import is_exposed
from adept.tensors.memory.release import is_released
from adept.tensors.memory.storage import keep
from adept.tensors.tensor import Tensor
from adept.tracing.looking.dry_run import look_at
from adept.tracing.naming.namer import Namer
from adept.tracing.naming.variables import Variables, live_variables
from adept.tracing.recording.log import Log, previous_backward
from adept.tracing.recording.recorder import LogRecorder
from adept.tracing.recording.records import OpRecord, PassRecord

# Ops that no gradient passes through are context. A little is shown whole. Of more, only what
# explains something is: a gradient that was cut off, a frozen layer, or a move between devices.
_SMALL_CONTEXT = 24
_MOST_CONTEXT = 2000

_HOW_TO_RECORD = "Run `%load_ext adept` first, or compute it inside `with adept.record():`."
_NOT_SEEN = (
    "They were computed before recording began; or under checkpointing, offloading, saved-tensor "
    "hooks or release_data, where only what backward needs is kept."
)


class Snapshot:
    """What the viewer and the diagnoses read. It holds its arrays, whatever the logs drop."""

    def __init__(self, backward: PassRecord, logs: Sequence[Log], variables: Variables) -> None:
        self.backward = dataclasses.replace(backward, steps=list(backward.steps))
        self.roots = backward.roots
        self.logs = logs
        self._held: dict[Call, Sequence[Held]] = {}
        self._arrays: dict[Value, Held] = {}

        stepped = [*(step.call for step in backward.steps), *backward.unreached]
        self.calls = sorted([*stepped, *self._context(stepped)], key=lambda call: call.order)
        self.makers = {value: call for call in self.calls for value in call.outputs}
        operands = (value for call in self.calls for value in (*tensors_of(call), *call.results))
        self.values = list(dict.fromkeys([*operands, *self.roots]))
        self._gather_arrays()
        origins = [self.origin(value) for value in self.values if value not in self.makers]
        self.namer = Namer([*self.calls, *(each.call for each in origins if each)], variables)

    def origin(self, value: Value) -> OpRecord | None:
        """The record of the op that made a value, if a log still has it."""
        for log in self.logs:
            if value in log.producers:
                return log.producers[value]
        return None

    def held(self, value: Value) -> Held:
        return self._arrays.get(value, NOT_KEPT)

    def array(self, value: Value) -> Array | None:
        """A value's numbers at the time of the forward pass, or None if they were not kept."""
        return fetch(self.held(value))

    def operand(self, call: Call, position: int) -> Any:
        """An input or output as this call saw it: an array, a number, or None."""
        item = (*call.inputs, *call.outputs)[position]
        if not isinstance(item, Value):
            return item
        array = fetch(self._held[call][position])
        return self.array(item) if array is None else array

    @property
    def advice(self) -> str:
        """How to get the values that were not kept."""
        overflows = [log.overflow_advice for log in self.logs if log.overflow_advice]
        return overflows[0] if overflows else _NOT_SEEN if self.logs else _HOW_TO_RECORD

    def _context(self, stepped: Sequence[Call]) -> list[Call]:
        if not stepped:
            return []
        horizon = previous_backward(self.logs, min(call.order for call in stepped))
        context = self._history(stepped, lambda call: call.order > horizon)
        in_modules = any(isinstance(call.scope.label, Place) for call in stepped)
        if len(context) <= _SMALL_CONTEXT and not in_modules:
            return context
        telling: set[Call] = set()
        downstream: set[Value] = set()
        for call in sorted(context, key=lambda call: call.order):
            inputs = list(tensors_of(call))
            if isinstance(call.op, Transfer) or any(
                v.requires_grad or v.is_member or v in downstream for v in inputs
            ):
                telling.add(call)
                downstream.update(call.outputs)
        return self._history(stepped, telling.__contains__)

    def _history(self, calls: Sequence[Call], accept: Callable[[Call], bool]) -> list[Call]:
        seen, queue = set(calls), list(calls)
        for call in queue:
            for value in tensors_of(call):
                record = None if value.is_member else self.origin(value)
                if record is None or record.call in seen or isinstance(record.call.op, MakeLeaf):
                    continue
                if accept(record.call) and len(queue) - len(calls) < _MOST_CONTEXT:
                    seen.add(record.call)
                    queue.append(record.call)
        return queue[len(calls) :]

    def _gather_arrays(self) -> None:
        saved = {step.call: step.saved for step in self.backward.steps}
        for call in self.calls:
            items = (*call.inputs, *call.outputs)
            record = self.origin(call.outputs[0])
            own = saved.get(call, {})
            recorded = record.held if record else [NOT_KEPT] * len(items)
            held = [
                own.get(at, each) if each is NOT_KEPT else each for at, each in enumerate(recorded)
            ]
            self._held[call] = held
            for item, array in zip(items, held):
                if isinstance(item, Value) and array is not NOT_KEPT:
                    self._arrays.setdefault(item, array)
        for value in self.values:
            tensor = None if value.identity is None else value.identity.tensor()
            if value in self._arrays or tensor is None or is_released(tensor):
                continue
            # What NumPy can write to may have changed unnoticed since it was used.
            if not is_exposed(tensor) and tensor._current() is value:
                self._arrays[value] = keep(tensor)


def tensors_of(call: Call) -> Iterator[Value]:
    """The inputs that are tensors."""
    return (operand for operand in call.inputs if isinstance(operand, Value))


def logs_behind(tensor: Tensor) -> list[Log]:
    recorders = [*tensor._recorders, *local.state.recorders]
    recorders += {each: None for node in reachable([tensor._node]) for each in node.recorders}
    return list({each.log: None for each in recorders if isinstance(each, LogRecorder)})


def take_snapshot(
    tensor: Any, gradient: Tensor | None = None, variables: Variables | None = None
) -> Snapshot:
    """The pass from `tensor`: replayed if it was recorded, else run without side effects.

    If a gradient manager is recording `tensor`, or has differentiated it, that is the pass.
    """
    tensor = as_root(tensor)
    tensor._identity()  # so that its own value can be found, recorded or not
    variables = live_variables() if variables is None else variables
    logs = logs_behind(tensor)
    value = tensor._current()
    with unobserved():
        seed = None if gradient is None else seed_for(value, tensor._node, gradient)
        recorded = sorted(_recorded_passes(value, seed, logs), key=lambda p: -p.order)
        for backward in recorded:
            if backward.to_all_leaves and backward.is_whole and len(backward.roots) == 1:
                return Snapshot(backward, logs, variables)
        try:
            fresh = _managed_pass(tensor, gradient) or _plain_pass(tensor, gradient, logs, recorded)
        except FreedGraphError:
            if not recorded:
                raise
            return Snapshot(recorded[0], logs, variables)
        return Snapshot(look_at(fresh), logs, variables)


def _managed_pass(tensor: Tensor, gradient: Tensor | None) -> BackwardPass | None:
    innermost_first = (each.pass_from(tensor, gradient) for each in reversed(tensor._recorders))
    return next((backward for backward in innermost_first if backward is not None), None)


def _plain_pass(
    tensor: Tensor, gradient: Tensor | None, logs: Sequence[Log], recorded: Sequence[PassRecord]
) -> BackwardPass:
    managed = recorded or any(isinstance(each, Tape) for each in tensor._recorders)
    if managed and not tensor._requires_grad:
        raise FreedGraphError(
            "No gradient manager holds a graph for this tensor: it depends on nothing attached, "
            "or the manager has released it. Look before the manager's backward, or record that. "
            f"{_HOW_TO_RECORD}"
        )
    check_root(tensor)
    _check_not_freed(tensor, logs)
    return BackwardPass([make_root(tensor, gradient)], looking=True)


def _recorded_passes(
    value: Value, seed: Tensor | None, logs: Sequence[Log]
) -> Iterator[PassRecord]:
    """The passes that started from `value`; with `seed`, only those that began with it."""
    for log in logs:
        for backward in list(log.passes):
            if backward.failure is not None and backward.failure.is_interrupt:
                continue
            if value in backward.roots and any(step.kept for step in backward.steps[-1:]):
                used = backward.seeds[backward.roots.index(value)]
                if seed is None or _has_values(seed, used):
                    yield backward


def _has_values(tensor: Tensor, array: Array) -> bool:
    backend = tensor._device._backend
    return bool(backend.download(backend.run(lambda xp: (tensor._array == array).all())))


def _check_not_freed(tensor: Tensor, logs: Sequence[Log]) -> None:
    if all(node.saved is not None for node in reachable([tensor._node])):
        return
    overflows = [log.overflow_advice for log in logs if log.overflow_advice]
    # The oldest go first, so while the tensor's op is kept, so is any pass that started from it.
    if overflows and not any(tensor._value in log.producers for log in logs):
        raise FreedGraphError(
            "Backward has freed this graph, and its recording has fallen out of what is kept. "
            f"Run the forward pass again. {overflows[0]}"
        )
    if any(log.passes for log in logs):
        raise FreedGraphError(
            "Backward has freed this graph, and no recorded pass started from this tensor with "
            "this gradient. Look at the tensor that backward ran from, or run the forward pass "
            "again and look before backward."
        )
    raise FreedGraphError(
        "Backward has freed this graph, and no pass from this tensor with this gradient was "
        "recorded. Run the forward pass again and look before backward, or record it. "
        f"{_HOW_TO_RECORD}"
    )
