"""A log that keeps only the most recent ops, for a notebook that records all the time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from adept.graph.values import Deferred, Held, Identity, Value
from adept.tracing.recording.log import Log
from adept.tracing.recording.records import OpRecord, PassRecord, StepRecord

Allocation: TypeAlias = tuple[int, int]  # as `Backend.allocation` gives it: identity and bytes
Holdings: TypeAlias = Iterable[tuple[Held, Any]]  # each with the Value that it belongs to


class Ledger:
    """Counts the bytes that only the log keeps alive. Views of one allocation count once."""

    def __init__(self) -> None:
        self._uses: dict[Allocation, int] = {}
        self._tensors: set[Identity] = set()  # those that were seen, and may still be alive
        self._survivors = 0  # how many the last review found alive
        self._exempt: set[Allocation] = set()  # what those held
        self.promised: dict[Identity, Allocation] = {}  # gradients on their way to a `.grad`
        self.charged = 0
        self.unreviewed = 0

    def charge(self, holdings: Holdings, movable: list[Deferred]) -> list[Allocation]:
        """Count these arrays, and return what to pass to `release`.

        What may yet be offloaded, and so come to hold other memory, is added to `movable`.
        """
        keys: list[Allocation] = []
        for held, value in holdings:
            if type(value) is not Value or held is None:
                continue
            if value.identity is not None:
                self._tensors.add(value.identity)
            if not isinstance(held, Deferred):
                keys.append(value.device.backend.allocation(held))
                continue
            keys += [device.backend.allocation(array) for array, device in held.resident()]
            if held.how == "kept":
                movable.append(held)
        for key in keys:
            uses = self._uses.get(key, 0)
            self._uses[key] = uses + 1
            if not uses:
                self.charged += key[1]
                self.unreviewed += key[1]
        return keys

    def release(self, keys: Sequence[Allocation]) -> None:
        for key in keys:
            uses = self._uses.pop(key)
            if uses > 1:
                self._uses[key] = uses - 1
            elif key in self._exempt:
                self._exempt.remove(key)
            else:
                self.charged -= key[1]

    def is_due(self, max_bytes: int) -> bool:
        """Whether so much is new since the last review that it is time for another."""
        return 8 * self.unreviewed > max_bytes or len(self._tensors) > 2 * self._survivors + 4096

    def review(self) -> None:
        """Stop counting what the user's tensors hold, and start on what they have dropped."""
        alive = [(who, tensor) for who in self._tensors if (tensor := who.tensor()) is not None]
        self._tensors, self._survivors = {who for who, _ in alive}, len(alive)
        held = {
            each._device.backend.allocation(each._array)
            for _, tensor in alive
            for each in (tensor, tensor._grad)
            if each is not None
        }
        self.charged += sum(size for _, size in self._exempt)
        self._exempt = {key for key in (*held, *self.promised.values()) if key in self._uses}
        self.charged -= sum(size for _, size in self._exempt)
        self.unreviewed = 0


@dataclass(eq=False, slots=True)
class _Entry:
    """What falls out as one: an op, a step of a pass, or what is left of the pass."""

    record: OpRecord | PassRecord
    step: int | None = None
    keys: Sequence[Allocation] = ()

    def holdings(self) -> Holdings:
        record = self.record
        if isinstance(record, OpRecord):
            return zip(record.held, (*record.call.inputs, *record.call.outputs))
        if self.step is None:
            return [*zip(record.seeds, record.roots), *_changed_gradients(record)]
        step = record.steps[self.step]
        values = (*step.call.inputs, *step.call.outputs)
        holdings = list(zip(step.upstream, step.call.outputs))
        for position, gradient, _ in step.sent:
            holdings.append((gradient, values[position]))
        for position, held in step.saved.items():
            holdings.append((held, values[position]))
        return holdings


def _changed_gradients(backward: PassRecord) -> Holdings:
    """The gradients from before and after each hook."""
    if not backward.changes:
        return []
    inputs = (value for step in backward.steps for value in step.call.inputs)
    values: dict[Any, Value] = {v.identity: v for v in inputs if type(v) is Value}
    return [
        (held, values.get(change.key, change.key))
        for change in backward.changes
        for held in (change.before, change.after)
    ]


def _is_live_leaf(identity: Identity | None) -> bool:
    tensor = None if identity is None else identity.tensor()
    return tensor is not None and tensor._node is None


class BoundedLog(Log):
    """Oldest out first. A step that falls out keeps its place in its pass, but not its numbers."""

    def __init__(self, max_bytes: int, max_ops: int, advice: str) -> None:
        super().__init__()
        self.max_bytes, self.max_ops = max_bytes, max_ops
        self.escapes = deque(maxlen=1000)
        self._advice = advice
        self._ledger = Ledger()
        self._entries: deque[_Entry] = deque()
        self._movable: dict[_Entry, list[Deferred]] = {}

    @property
    def nbytes(self) -> int:
        return self._ledger.charged

    def add_op(self, record: OpRecord) -> None:
        super().add_op(record)
        self._ledger.promised.clear()
        self._enter(_Entry(record))

    def add_step(self, backward: PassRecord, step: StepRecord) -> None:
        super().add_step(backward, step)
        for position, gradient, _ in step.sent:
            value = step.call.inputs[position]
            if _is_live_leaf(value.identity) and not isinstance(gradient, Deferred):
                self._ledger.promised[value.identity] = value.device.backend.allocation(gradient)
        self._enter(_Entry(backward, len(backward.steps) - 1))

    def add_pass(self, backward: PassRecord) -> None:
        super().add_pass(backward)
        self._enter(_Entry(backward))

    def forget(self, value: Value) -> None:
        super().forget(value)
        for entry in reversed(self._entries):
            if isinstance(entry.record, OpRecord):
                call = entry.record.call
                if any(each is value for each in (*call.inputs, *call.outputs)):
                    self._count(entry)
                if value in call.outputs:
                    break

    def trim(self) -> None:
        """Get within the limits. Call it between passes."""
        self._ledger.promised.clear()
        self._trim()

    def _trim(self) -> None:
        ledger = self._ledger
        for entry, movable in list(self._movable.items()):
            if any(each.how != "kept" for each in movable):
                self._count(entry)
        ledger.review()
        # With room to spare, or a full log would be reviewed at every op.
        room = self.max_bytes * 15 // 16 if ledger.charged > self.max_bytes else self.max_bytes
        while self._entries and (ledger.charged > room or self._has_too_many()):
            self._evict()

    def close(self) -> None:
        super().close()
        self._entries.clear()
        self._movable.clear()
        self._ledger = Ledger()

    def _enter(self, entry: _Entry) -> None:
        ledger = self._ledger
        self._entries.append(entry)
        self._count(entry)
        if ledger.charged > self.max_bytes or ledger.is_due(self.max_bytes):
            self._trim()
        while self._has_too_many():
            self._evict()

    def _count(self, entry: _Entry) -> None:
        """Charge for what an entry holds now, in place of what it held."""
        movable: list[Deferred] = []
        before, entry.keys = entry.keys, self._ledger.charge(entry.holdings(), movable)
        if before:
            self._ledger.release(before)
            self._movable.pop(entry, None)
        if movable:
            self._movable[entry] = movable

    def _has_too_many(self) -> bool:
        # Steps count apart from ops, so that a graph which fits also fits with its backward.
        ops = len(self.ops)
        return ops > self.max_ops or len(self._entries) - ops > 2 * self.max_ops

    def _evict(self) -> None:
        entry = self._entries.popleft()
        self._ledger.release(entry.keys)
        self._movable.pop(entry, None)
        self.overflow_advice = self._advice
        if isinstance(entry.record, OpRecord):
            for value in self.ops.popleft().call.outputs:
                self.producers.pop(value, None)
        elif entry.step is None:
            self.passes.popleft()
        else:
            steps = entry.record.steps
            steps[entry.step] = steps[entry.step].without_arrays()
