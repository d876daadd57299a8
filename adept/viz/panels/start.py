"""Step 0, at which only the seed is set."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from adept.records.formulas.tree import Text
from adept.viz.draw.readings import cells_of, gradient_reading, listed
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts, source
from adept.viz.panels.formulas import Equation, gradient_of, reading
from adept.viz.panels.parts import Panel, note, thumbnail

_MOST_ROOTS = 8


class StartPanel(Panel):
    def __init__(self, model: ViewModel) -> None:
        self.model = model
        self.roots = model.record.roots[:_MOST_ROOTS]
        self.uncaptioned = len(model.record.roots) - len(self.roots)
        self.focus = self.roots[0]

    def refs(self) -> Iterator[Ref]:
        return (Ref("gradient", root, 1) for root in self.roots)

    def _seeds(self) -> Iterator[Equation]:
        for root, seed in zip(self.roots, map(self.model.numbers.summary, self.refs())):
            gradient = gradient_of(self.model, root)
            if seed is not None and seed.size == 1:
                yield Equation(gradient, [reading(seed.item, self.model.digits)])
            else:
                cells = cells_of(seed, self.model.digits)
                text = listed(cells) if cells else gradient_reading(seed)
                yield Equation(gradient, [Text(f"the seed, {text}")])

    def caption(self) -> list[str]:
        return [seed.text for seed in self._seeds()]

    @property
    def heading(self) -> str:
        names = ", ".join(self.model.name(root, 40) for root in self.roots)
        return f"Start at {names}" + f" and {self.uncaptioned:,} more" * (self.uncaptioned > 0)

    def _about_root(self) -> Markup | None:
        root = gradient_of(self.model, self.roots[0]).root
        if root.value is not None:
            return None
        return note(f"{root.name} stands for any scalar whose gradient here is the seed.")

    def render(self) -> dict[str, Any]:
        model, root = self.model, self.roots[0]
        maker = model.record.makers.get(root)
        seed, seeds = model.numbers.summary(Ref("gradient", root, 1)), list(self._seeds())
        heading = self.heading
        html = join(
            tag(
                "h4",
                "Start at ",
                tag("code", heading.removeprefix("Start at ")),
                source.where(maker) if maker else None,
            ),
            source.slot(model, maker) if maker else None,
            tag("div", map(Equation.html, seeds), class_="adept-formulas"),
            tag("div", thumbnail(seed, "seed", model.digits), class_="adept-maps")
            if math.prod(root.shape) > 1
            else None,
            self._about_root(),
            note(
                "Backward begins with this gradient. Each step passes it back through one op: "
                "press Step, or the right arrow key."
                if model.flow.steps
                else "No op gave this tensor a gradient, so there are none to go back through."
            ),
        )
        return parts.step_answer(model, 0, html, root, heading, [each.text for each in seeds])
