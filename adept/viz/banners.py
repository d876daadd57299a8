"""What goes above the graph when something is wrong."""

from __future__ import annotations

from adept.graph.values import Value
from adept.viz.markup import Markup, tag
from adept.viz.model.subject import Subject
from adept.viz.panels.parts import link
from adept.viz.scene.scene import Scene


class Banners:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.alerts: dict[Value, str] = {}

    def html(self, scene: Scene, backward: bool) -> Markup:
        failure, steps = self.subject.flow.failure, len(self.subject.flow.steps)
        if failure is None:
            return Markup()
        title = (
            "Backward raised an error"
            if self.subject.has_backward
            else "The forward pass raised an error"
        )
        action = link(f"Go to step {steps}", data_goto=steps) if backward else None
        return tag(
            "div",
            tag("p", tag("b", title), " ", failure.message),
            action,
            class_="adept-banner adept-bad",
        )
