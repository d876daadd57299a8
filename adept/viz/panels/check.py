"""A step's derivative against finite differences."""

from __future__ import annotations

from typing import Any

from adept.records.evaluator import InputCheck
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
        return {"html": join(map(self._verdict, checks))}

    def _verdict(self, check: InputCheck) -> Markup:
        call = self.model.flow.steps[self.step - 1].call
        name = self.model.name(call.inputs[check.position], 40)
        if not check.checked:
            return note(f"{name}: there is no finite slope here to compare with.", tone="warn")
        if check.agrees:
            sample = f"{counted(check.checked, 'element')}, {check.dtype}"
            largest = f"largest difference {number(check.absolute, 2)}"
            return note(
                f"✓ {name} agrees with finite differences ({sample}; {largest}).", tone="accent"
            )
        where = f" at {index(check.element)}" if check.element else ""
        upstream = (
            ""
            if check.recorded_upstream
            else " That is for another upstream gradient: this pass's own hides the mistake."
        )
        return note(
            f"✗ {name} disagrees{where}: backward gives {number(check.analytic)}, "
            f"finite differences give {number(check.numeric)}, a difference of "
            f"{number(check.absolute, 3)} ({number(100 * check.relative, 2)}%).{upstream}",
            tone="bad",
        )
