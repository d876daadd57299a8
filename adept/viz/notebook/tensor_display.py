"""A tensor as a cell's output: its facts, and its numbers in colour."""

from __future__ import annotations

import re

from adept.records.summary import summarise
from adept.tensors.memory.release import is_released
from adept.tensors.tensor import Tensor
from adept.viz.draw import heatmap
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, tag
from adept.viz.formatting.palette import THEMES
from adept.viz.panels import grid, parts

# Inline, because a notebook that is not trusted drops style sheets.
_SMALL = "font:12px sans-serif;opacity:.75;margin:3px 0"
_CELL = "font:12px monospace;padding:3px 6px;text-align:right;background:{};color:{}"
_SHORT = 64  # up to this many numbers are shown without a click
_COLOURS = [*heatmap.COLOURS[:-1], THEMES["dark"]["not-finite"]]  # that one shows on any page


def as_html(tensor: Tensor) -> str | None:
    """None for a single number, which reads best as text."""
    if tensor.numel() <= 1 or is_released(tensor):
        return None
    summary = summarise(tensor._live_array(), tensor.device)
    facts = [tensor.dtype.name, wording.shape(tensor.shape), tensor.device.label]
    if tensor.grad_fn is not None:
        facts.append(f"from {tensor.grad_fn.name().removesuffix('Backward').lower()}")
    elif tensor.requires_grad:
        facts.append("requires grad")

    if summary.pooling:
        facts.append(f"each cell is {summary.pooling}")

    def style(match: re.Match[str]) -> str:
        shade = int(match[1])
        return f'style="{_CELL.format(_COLOURS[shade], heatmap.TEXT_COLOURS[shade])}"'

    drawn = grid.cells(summary)
    printed = None
    if drawn.startswith("<img") or "≈" in drawn:  # it has no numbers in it, or not the exact ones
        printed = tag(
            "details",
            tag("summary", "numbers", style=f"{_SMALL};cursor:pointer;display:list-item"),
            tag("pre", repr(tensor)),
            open="" if summary.size <= _SHORT else None,
        )
    cells = re.sub(r'class="h(\d+)"', style, drawn)
    cells = cells.replace("<table ", '<table style="margin:0;border-collapse:collapse" ')
    cells = cells.replace(
        "<img ", f'<img style="image-rendering:pixelated;margin:0;background:{_COLOURS[-1]}" '
    )
    return tag(
        "div",
        tag(
            "div",
            tag("b", tensor.name or type(tensor).__name__),
            f" {' · '.join(facts)}",
            style=_SMALL,
        ),
        Markup(cells),
        tag("div", parts.statistics(summary), style=_SMALL),
        printed,
        class_="adept-tensor",
    )
