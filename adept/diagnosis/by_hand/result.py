"""What `check_grads` returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from adept.diagnosis.wording import listed
from adept.records.findings import Finding, Report
from adept.records.passes import Pass

_MOST_NAMES = 12


class CheckedGrads(list[Finding]):
    """A Finding for each wrong gradient, in backward order; empty if all are right.

    `right` has the names of the others. `adept.viz.backward` opens it at the first mistake.
    """

    def __init__(self, record: Pass, reports: Sequence[Report], right: Sequence[str]) -> None:
        super().__init__(each.finding for each in reports)
        self.right = tuple(right)
        own = [each for each in reports if each.finding.cause != "inherited"]
        self._record = dataclasses.replace(record, findings=[*own, *(record.findings or ())])

    def __repr__(self) -> str:
        right, count = listed(self.right, _MOST_NAMES), len(self) + len(self.right)
        if not self and count == 1:
            return f"The gradient of {right} is right."
        if not self:
            return f"{'Both' if count == 2 else f'All {count:,}'} gradients are right: {right}."
        lines = [f"{len(self):,} of {count:,} gradients {'is' if len(self) == 1 else 'are'} wrong."]
        lines = lines * (count > 1) + [str(each) for each in self if each.cause != "inherited"]
        heirs = [name for each in self if each.cause == "inherited" for name in each.names or ()]
        if heirs:
            lines.append(f"Wrong only by inheritance: {listed(heirs, _MOST_NAMES)}.")
        return "\n".join([*lines, f"Right: {right}."] if right else lines)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))
