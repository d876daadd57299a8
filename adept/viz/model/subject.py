"""Everything that is known about the pass on show, whatever is folded."""

from __future__ import annotations

import functools

from adept.graph.node import Call
from adept.graph.values import Value
from adept.tracing.names import shorten
from adept.tracing.snapshot import Snapshot
from adept.viz.model.flow import Flow
from adept.viz.model.memory import Memory
from adept.viz.model.numbers import Numbers


class Subject:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.flow = Flow(snapshot)
        self.numbers = Numbers(self.flow)
        self.value_ids = {value: at for at, value in enumerate(snapshot.values)}
        self.call_numbers = {call: number for number, call in enumerate(snapshot.calls, 1)}

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory(self.flow)

    @property
    def has_backward(self) -> bool:
        return bool(self.flow.arrivals)

    def name(self, value: Value, width: int | None = None) -> str:
        name = self.snapshot.namer.name(value)
        return name if width is None else shorten(name, width)

    def role(self, value: Value) -> str:
        """The op that made a value, or what kind of starting point it is."""
        call = self.snapshot.makers.get(value)
        if call is not None:
            return call.op.name
        if not value.requires_grad:
            return "constant"
        origin = self.snapshot.origin(value)
        return origin.call.op.name if origin and origin.call.op.differentiable else "leaf"

    def error_at(self, call: Call | None) -> str | None:
        failure = self.flow.failure
        return failure.message if call and failure and failure.call is call else None
