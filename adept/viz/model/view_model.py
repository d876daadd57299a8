"""Everything that is known about the pass on show, whatever is folded."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

from adept.backend.dtypes import is_floating
from adept.records.folders import without_folders
from adept.records.passes import Pass
from adept.records.phrases import shorten
from adept.records.tables import Call, Value
from adept.records.tangents import Tangents
from adept.viz.model.differences import Differences
from adept.viz.model.expressions import as_text, expression
from adept.viz.model.lines.merging import Lines
from adept.viz.model.memory import Memory
from adept.viz.model.numbers import Numbers
from adept.viz.model.parameters import Parameter, find_parameters
from adept.viz.model.regions import Regions
from adept.viz.model.symbols import short_names, subscripted
from adept.viz.model.visits import Visits
from adept.viz.options import Options
from adept.viz.scene.outline import is_lesson


def uses_in(calls: Sequence[Call]) -> dict[Value, list[tuple[Call, int]]]:
    """The calls that take each value, and at which position."""
    uses: dict[Value, list[tuple[Call, int]]] = {}
    for call in calls:
        for position, value in enumerate(call.inputs):
            if type(value) is Value:
                uses.setdefault(value, []).append((call, position))
    return uses


class ViewModel:
    def __init__(self, record: Pass, options: Options | None = None) -> None:
        self.options = options = options or Options()
        self.original = record  # as it ran; `record` is as it is shown
        self._step_numbers: Sequence[int] = range(len(record.flow.steps) + 1)
        if options.steps == "lines":
            lines = Lines(record, options)
            record, self._step_numbers = lines.record, lines.step_numbers
        self.record = record
        self.tangents = options.wrt and Tangents(record, options.wrt)
        self.differences = Differences(options.comparison) if options.comparison else None
        self.digits = int(self.options.digits)
        self.flow = record.flow
        self.numbers = Numbers(record, self.tangents)
        self.role = record.role
        failure = record.failure
        self.failure = failure and failure._replace(message=without_folders(failure.message))
        self.value_ids = dict(zip(record.values, itertools.count()))
        self._names: dict[Value, str] = {}
        self._expressions: dict[Value, str] = {}

    @functools.cached_property
    def call_numbers(self) -> dict[Call, int]:
        return dict(zip(self.record.calls, itertools.count(1)))

    @functools.cached_property
    def memory(self) -> Memory:
        return Memory(self.original, self._step_numbers)

    @functools.cached_property
    def by_ops(self) -> ViewModel:
        """The same pass with a step for each op."""
        return ViewModel(self.original, dataclasses.replace(self.options, steps="ops"))

    @functools.cached_property
    def visits(self) -> Visits:
        return Visits(self.record)

    @functools.cached_property
    def stepped_calls(self) -> list[Call]:
        return [step.call for step in self.flow.steps]

    @functools.cached_property
    def uses(self) -> dict[Value, list[tuple[Call, int]]]:
        return uses_in(self.record.calls)

    @functools.cached_property
    def has_modules(self) -> bool:
        return any(value.is_member for value in self.record.values if value.tensor)

    @functools.cached_property
    def is_lesson(self) -> bool:
        return is_lesson(self.record, len(self.record.calls))

    @functools.cached_property
    def is_on_one_device(self) -> bool:
        return len({value.device for value in self.record.values}) == 1

    @functools.cached_property
    def mixes_floats(self) -> bool:
        """Whether its tensors have several floating-point dtypes. What an op caches is not one."""
        record = self.record
        if sum(map(is_floating, {value.dtype for value in record.values})) < 2:
            return False
        seen = {x.dtype for call in record.calls for x in (*call.tensors(), *call.results)}
        return sum(map(is_floating, seen)) > 1

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        return find_parameters(self.record)

    @functools.cached_property
    def regions(self) -> Regions:
        return Regions(self.record, self.parameters, self.numbers.step_sizes.bad)

    @property
    def has_backward(self) -> bool:
        return bool(self.flow.arrivals)

    def name(self, value: Value, width: int | None = None) -> str:
        """As it is shown. `record.title` has it as the program spells it."""
        name = self._names.get(value)
        if name is None:
            name = self._short_names.get(value) or subscripted(self.record.title(value))
            self._names[value] = name
        return name if width is None else shorten(name, width)

    def expression(self, call: Call, value: Value) -> str:
        """How `call` made `value`, such as "x₁ × x₂"."""
        if value not in self._expressions:
            self._expressions[value] = as_text(expression(self.name, call, value, self.digits))
        return self._expressions[value]

    @functools.cached_property
    def _short_names(self) -> dict[Value, str]:
        return short_names(self.record, self.record.calls) if self.is_lesson else {}

    def can_run(self, call: Call) -> bool:
        """Whether to offer what takes running the call's op again."""
        return self.record.evaluator is not None and self.record.evaluator.can_run(call)

    def error_at(self, call: Call | None) -> str | None:
        failure = self.failure
        return failure.message if call and failure and failure.call is call else None
