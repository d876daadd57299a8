"""A log that keeps only the most recent ops, for a notebook that records all the time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Any

from adept.graph.values import Deferred, Held, Identity, Value
from adept.tracing.log import Log
from adept.tracing.records import OpRecord, PassRecord, StepRecord


class Ledger:
    """Counts the bytes that only the log keeps alive. Views of one allocation count once."""

    def __init__(self) -> None:
        self._uses: dict[int, list[int]] = {}  # allocation -> [references, bytes]
        self._owners: dict[int, Identity] = {}  # allocations that a live tensor may hold anyway
        self._exempt: set[int] = set()  # those for which the last review confirmed it
        self.charged = 0
        self.unreviewed = 0

    def charge(self, arrays: Iterable[tuple[Held, Any]]) -> list[int]:
        """Count the arrays of (held, its Value) pairs. Returns what to pass to `release`."""
        keys = []
        for held, value in arrays:
            if type(value) is not Value or held is None:
                continue
            parts = held.resident() if isinstance(held, Deferred) else ((held, value.device),)
            for array, device in parts:
                key, size = device.backend.allocation(array)
                keys.append(key)
                uses = self._uses.get(key)
                if uses is not None:
                    uses[0] += 1
                    continue
                self._uses[key] = [1, size]
                self.charged += size
                self.unreviewed += size
                if value.identity is not None:
                    self._owners[key] = value.identity
        return keys

    def release(self, keys: list[int]) -> None:
        for key in keys:
            uses = self._uses[key]
            uses[0] -= 1
            if not uses[0]:
                del self._uses[key]
                self._owners.pop(key, None)
                if key in self._exempt:
                    self._exempt.remove(key)
                else:
                    self.charged -= uses[1]

    def review(self) -> None:
        """Stop counting what the user's tensors hold, and start on what they have dropped."""
        self._owners = {key: who for key, who in self._owners.items() if _holds(who, key)}
        self.charged += sum(self._uses[key][1] for key in self._exempt)
        self._exempt = set(self._owners)
        self.charged -= sum(self._uses[key][1] for key in self._exempt)
        self.unreviewed = 0


def _holds(identity: Identity, key: int) -> bool:
    tensor = identity.tensor()
    return tensor is not None and any(
        each is not None and each._device.backend.allocation(each._array)[0] == key
        for each in (tensor, tensor._grad)
    )


class BoundedLog(Log):
    """Oldest out first. A step that falls out keeps its place in its pass, but not its numbers."""

    def __init__(self, max_bytes: int, max_ops: int, advice: str) -> None:
        super().__init__()
        self.max_bytes, self.max_ops = max_bytes, max_ops
        self.escapes = deque(maxlen=1000)
        self._advice = advice
        self._ledger = Ledger()
        # (allocations, None, 0) for an op; (allocations, pass, index) for a step, and for the
        # pass itself with index -1.
        self._entries: deque[tuple[list[int], PassRecord | None, int]] = deque()

    @property
    def nbytes(self) -> int:
        return self._ledger.charged

    def add_op(self, record: OpRecord) -> None:
        super().add_op(record)
        call = record.call
        self._enter(zip(record.held, (*call.inputs, *call.outputs)), None, 0)

    def add_step(self, backward: PassRecord, step: StepRecord) -> None:
        super().add_step(backward, step)
        inputs, outputs = step.call.inputs, step.call.outputs
        values = (*inputs, *outputs)
        arrays = [(sent.gradient, inputs[sent.position]) for sent in step.sent]
        arrays += zip(step.upstream, outputs)
        arrays += [(held, values[at]) for at, held in step.saved.items()]
        self._enter(arrays, backward, len(backward.steps) - 1)

    def add_pass(self, backward: PassRecord) -> None:
        super().add_pass(backward)
        self._enter(zip(backward.seeds, backward.roots), backward, -1)

    def trim(self) -> None:
        """Get within the limits."""
        ledger = self._ledger
        ledger.review()
        # With room to spare, or a full log would be reviewed at every op.
        room = self.max_bytes * 15 // 16 if ledger.charged > self.max_bytes else self.max_bytes
        while self._entries and (ledger.charged > room or self._has_too_many()):
            self._evict()

    def close(self) -> None:
        super().close()
        self._entries.clear()
        self._ledger = Ledger()

    def _enter(
        self, arrays: Iterable[tuple[Held, Any]], backward: PassRecord | None, index: int
    ) -> None:
        ledger = self._ledger
        self._entries.append((ledger.charge(arrays), backward, index))
        if ledger.charged > self.max_bytes or 8 * ledger.unreviewed > self.max_bytes:
            self.trim()
        while self._has_too_many():
            self._evict()

    def _has_too_many(self) -> bool:
        # Steps count apart from ops, so that a graph which fits also fits with its backward.
        ops = len(self.ops)
        return ops > self.max_ops or len(self._entries) - ops > 2 * self.max_ops

    def _evict(self) -> None:
        keys, backward, index = self._entries.popleft()
        self._ledger.release(keys)
        self.overflow_advice = self._advice
        if backward is None:
            for value in self.ops.popleft().call.outputs:
                self.producers.pop(value, None)
        elif index < 0:
            self.passes.popleft()
        else:
            backward.steps[index] = backward.steps[index].without_arrays()
