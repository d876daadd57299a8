"""A step's derivative against finite differences."""

from __future__ import annotations

from typing import Any

from adept.tracing.stepping.step_check import InputCheck, check_step
from adept.viz.formatting.markup import Markup, join
from adept.viz.formatting.wording import counted, index, number
from adept.viz.model.subject import Subject
from adept.viz.panels.parts import Panel, note


class CheckPanel(Panel):
    def __init__(self, subject: Subject, step: int) -> None:
        self.subject, self.step = subject, step

    def render(self) -> dict[str, Any]:
        checks = check_step(self.subject.snapshot, self.step - 1)
        return {"html": join(map(self._verdict, checks))}

    def _verdict(self, check: InputCheck) -> Markup:
        call = self.subject.flow.steps[self.step - 1].call
        name = self.subject.name(call.inputs[check.position], 40)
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
