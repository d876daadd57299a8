"""What goes above the graph when something is wrong."""

from __future__ import annotations

from adept.diagnosis.finding import Report
from adept.diagnosis.rules import examine
from adept.graph.values import Value
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.subject import Subject
from adept.viz.panels.parts import link


class Banners:
    """The error that stopped a pass, if one did, and the diagnoses."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.findings: list[Report] = []
        if subject.has_backward:
            self.findings = examine(subject.snapshot, norms=subject.numbers.step_sizes.by_array)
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
        failure, steps = self.subject.flow.failure, len(self.subject.flow.steps)
        if failure is None:
            return None
        what = "Backward" if self.subject.has_backward else "The forward pass"
        action = link(f"Go to step {steps}", data_goto=steps) if backward else None
        return _banner(f"{what} raised an error", tag("span", failure.message), action, "bad")

    def _finding(self, finding: Report, backward: bool) -> Markup:
        evidence, ids = finding.evidence, self.subject.value_ids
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
