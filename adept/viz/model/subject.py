"""Everything that is known about the pass on show, whatever is folded."""

from __future__ import annotations

import functools

from adept.graph.node import Call
from adept.graph.scopes import Place, Scope
from adept.graph.values import Value
from adept.tracing.looking.gradient_names import gradient_names
from adept.tracing.looking.snapshot import Snapshot
from adept.tracing.naming.phrases import shorten
from adept.viz.model.flow import Flow
from adept.viz.model.memory import Memory
from adept.viz.model.numbers import Numbers


class Subject:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.flow = Flow(snapshot)
        self.numbers = Numbers(self.flow)
        self._gradient_names = gradient_names(snapshot)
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
        if value in self._gradient_names and (not name.isidentifier() or name == self.role(value)):
            name = self._gradient_names[value]  # unless the user has a variable for it
        if width is None or len(name) <= width:
            return name
        module = self._module_results.get(value)
        return shorten(f"{module}(…)" if module and "(" in name else name, width)

    def symbol(self, value: Value, width: int) -> str:
        """The name to use in a formula, where "linear" would not say which one."""
        unnamed = self.name(value) == self.role(value) and value in self._module_results
        return (
            shorten(f"{self._module_results[value]}.out", width)
            if unnamed
            else self.name(value, width)
        )

    @functools.cached_property
    def _module_results(self) -> dict[Value, str]:
        """The path of the outermost module that each value is the last result of."""
        last: dict[Scope, Call] = {}
        for call in reversed(self.snapshot.calls):
            scope: Scope | None = call.scope
            while scope is not None and scope not in last:
                last[scope], scope = call, scope.parent
        modules = (
            (scope.label, call) for scope, call in last.items() if isinstance(scope.label, Place)
        )
        paths = ((call.outputs[0], self.snapshot.namer.path_of(place)) for place, call in modules)
        return {value: path for value, path in paths if path}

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
