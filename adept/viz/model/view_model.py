"""Everything that is known about the pass on show, whatever is folded."""

from __future__ import annotations

import functools

from adept.records.folders import without_folders
from adept.records.passes import Pass
from adept.records.phrases import shorten
from adept.records.tables import Call, Value
from adept.viz.model.memory import Memory
from adept.viz.model.numbers import Numbers
from adept.viz.model.visits import Visits


class ViewModel:
    def __init__(self, record: Pass) -> None:
        self.record = record
        self.flow = record.flow
        self.numbers = Numbers(record)
        self.role = record.role
        failure = record.failure
        self.failure = failure and failure._replace(message=without_folders(failure.message))
        self.value_ids = {value: at for at, value in enumerate(record.values)}
        self.call_numbers = {call: number for number, call in enumerate(record.calls, 1)}

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory(self.record)

    @functools.cached_property
    def visits(self) -> Visits:
        return Visits(self.record)

    @property
    def has_backward(self) -> bool:
        return bool(self.flow.arrivals)

    def name(self, value: Value, width: int | None = None) -> str:
        name = self.record.title(value)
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
        return {value: path for path, value in self.record.module_results}

    def can_run(self, call: Call) -> bool:
        """Whether to offer what takes running the call's op again."""
        return self.record.evaluator is not None and self.record.evaluator.can_run(call)

    def error_at(self, call: Call | None) -> str | None:
        failure = self.failure
        return failure.message if call and failure and failure.call is call else None
