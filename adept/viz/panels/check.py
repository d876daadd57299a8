"""A step's derivative against finite differences."""

from __future__ import annotations

import math
from typing import Any

from adept.records.evaluator import InputCheck
from adept.records.ops import Role
from adept.records.tables import Call
from adept.viz.formatting.markup import Markup, join
from adept.viz.formatting.wording import counted, index, number
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.parts import Panel, note


class CheckPanel(Panel):
    def __init__(self, model: ViewModel, step: int) -> None:
        self.model, self.step = model, step

    def render(self) -> dict[str, Any]:
        record = self.model.record
        if not 0 < self.step <= len(record.steps):
            raise IndexError(f"There is no step {self.step}: this pass has {len(record.steps)}.")
        step = record.steps[self.step - 1]
        if record.evaluator is None or not record.evaluator.can_run(step.call):
            return {"html": note(f"{step.call.op.name} cannot be run here.", tone="warn")}
        checks = record.evaluator.check(record, step)
        nothing = note("No input of this step takes a gradient, so there is nothing to check.")
        return {"html": join(map(self._verdict, checks)) or nothing}

    def _verdict(self, check: InputCheck) -> Markup:
        step = self.model.flow.steps[self.step - 1]
        call, name = step.call, self._input_name(step.call, check.position)
        if not check.checked:
            return note(f"{name} has no finite slope here to compare with.", tone="warn")
        if check.agrees:
            size = math.prod(call.inputs[check.position].shape)
            sample = "its one element" if size == 1 else f"all {size:,} elements"
            if check.checked < size:
                sample = f"only a sample: {check.checked:,} of {counted(size, 'element')}"
            largest = f"largest difference {number(check.absolute, 2)}"
            return note(
                f"✓ {name} agrees with finite differences ({sample}; {check.dtype}; {largest}).",
                tone="accent",
            )
        where = f" at {index(check.element)}" if check.element else ""
        upstream = (
            ""
            if check.recorded_upstream
            else " That is for another upstream gradient: this pass's own hides the mistake."
        )
        is_sent = any(sent.position == check.position for sent in step.sent)
        if call.op.is_a(Role.CUSTOM) and not is_sent and check.analytic == 0:
            return note(
                f"✗ {name} disagrees{where}: backward returns None for it, but finite differences "
                f"give {number(check.numeric, self.model.digits)}.{upstream}",
                tone="bad",
            )
        return note(
            f"✗ {name} disagrees{where}: "
            f"backward gives {number(check.analytic, self.model.digits)}, "
            f"finite differences give {number(check.numeric, self.model.digits)}, "
            f"a difference of {number(check.absolute, 3)} "
            f"({number(100 * check.relative, 2)}%).{upstream}",
            tone="bad",
        )

    def _input_name(self, call: Call, position: int) -> str:
        """With its place among the arguments, if the name alone could mean another."""
        name = self.model.name(call.inputs[position], 40)
        if sum(self.model.name(each, 40) == name for each in call.tensors()) == 1:
            return name
        names = call.op.inputs
        return f"{name}, as argument {names[position] if position < len(names) else position},"
