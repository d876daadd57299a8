"""What goes above the graph when something is wrong."""

from __future__ import annotations

from adept.diagnosis.rules import findings_of
from adept.records.findings import Report
from adept.records.tables import Value
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.parts import link


class Banners:
    """The error that stopped a pass, if one did, and the diagnoses."""

    def __init__(self, model: ViewModel) -> None:
        self.model = model
        self.findings = findings_of(model.record)
        # The colour of the mark on each value that a finding is about. The most serious wins.
        self.alerts: dict[Value, str] = {
            value: _tone(finding)
            for finding in reversed(self.findings)
            for value in finding.evidence.values
        }

    def html(self, backward: bool) -> Markup:
        return join(
            self._failure(backward), (self._finding(each, backward) for each in self.findings)
        )

    def _failure(self, backward: bool) -> Markup | None:
        failure, steps = self.model.failure, len(self.model.flow.steps)
        if failure is None:
            return None
        what = "Backward" if self.model.has_backward else "The forward pass"
        action = link(f"Go to step {steps}", data_goto=steps) if backward else None
        return _banner(f"{what} raised an error", tag("span", failure.message), action, "bad")

    def _finding(self, finding: Report, backward: bool) -> Markup:
        evidence, ids = finding.evidence, self.model.value_ids
        culprit = next((ids[value] for value in evidence.values if value in ids), None)
        action: Markup | None
        if backward and evidence.step is not None:
            action = link(f"Go to step {evidence.step}", data_goto=evidence.step)
        else:
            action = None if culprit is None else link("Show", data_reveal=culprit)
        return _banner(evidence.title, evidence.detail, action, _tone(finding))


def _tone(finding: Report) -> str:
    return "bad" if finding.evidence.is_error else "warn"


def _banner(title: str, detail: str, action: Markup | None, tone: str) -> Markup:
    text = tag("p", tag("b", f"{title}:"), " ", detail)
    return tag("div", text, action, class_=f"adept-banner adept-{tone}")
