"""A tensor's elements, or a window on them, and their histogram."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from adept.backend.base import Shape
from adept.records.summary import Summary, block_shape, histogram, matrix_shape, summarise
from adept.viz.draw import heatmap
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.parts import Panel, not_kept, note

# Up to this size, the cells have their numbers written in them.
WRITTEN_ROWS, WRITTEN_COLUMNS = 12, 16
_ZOOMED_ROWS, _ZOOMED_COLUMNS = 8, 8


class Window(NamedTuple):
    """Rows and columns of a tensor seen as a matrix: the last dimension across, the rest down."""

    top: int
    bottom: int
    left: int
    right: int


def cell_styles() -> str:
    colours = enumerate(zip(heatmap.COLOURS, heatmap.TEXT_COLOURS))
    return "".join(
        f":is(.adept-cells,.adept-matrix) .h{at}{{background:{fill};color:{ink}}}"
        for at, (fill, ink) in colours
    )


def cells(summary: Summary, digits: int = 4) -> Markup:
    """A table of coloured numbers, or a heat map where they would not fit."""
    shades = heatmap.levels(summary.grid, summary.peak)
    rows, columns = matrix_shape(summary.shape)
    if rows > WRITTEN_ROWS or columns > WRITTEN_COLUMNS:
        cell = min(400 / shades.shape[1], 100 / shades.shape[0], 20)
        return tag(
            "img",
            class_="adept-cells",
            src=heatmap.image_url(shades),
            width=round(
                max(max(cell, 20 if columns <= WRITTEN_COLUMNS else 8) * shades.shape[1], 64)
            ),
            height=round(cell * shades.shape[0]),
            alt=f"Heat map. {parts.statistics(summary)}",
        )
    digits = max(digits - (columns > 5) - (columns > 8), 1)
    body = parts.number_rows(summary.grid, shades, digits, summary.whole_numbers)
    return tag("table", tag("tbody", body), class_="adept-cells")


def statistics_line(summary: Summary, digits: int, *, with_norm: bool) -> Markup:
    """One line. A gradient goes by its norm, and a value by its mean and spread."""
    if not summary.is_finite:
        norm = f"norm {wording.number(summary.whole_norm)} · " * with_norm
        return note(norm + parts.statistics(summary), tone="bad")
    number, whole = wording.number, summary.whole_numbers
    size = f"mean {number(summary.mean, 3)} · std {number(summary.std, 3)}"
    size = f"norm {number(summary.norm, digits)}" if with_norm else size
    low, high = (number(end, digits, whole=whole) for end in (summary.low, summary.high))
    ends = f"min {low} · max {high}"
    zeros = f"{summary.zeros:,} of {summary.size:,} zero" if summary.zeros else "no zeros"
    return note(f"{size} · {ends} · {zeros}", tone="muted")


class GridPanel(Panel):
    def __init__(self, model: ViewModel, ref: Ref, window: Window | None) -> None:
        self.model, self.ref = model, ref
        self.matrix = rows, columns = matrix_shape(ref.value.shape)
        self.whole = Window(0, rows, 0, columns)
        self.window = window or self.whole
        top, bottom, left, right = self.window
        if window and not (0 <= top < bottom <= rows and 0 <= left < right <= columns):
            raise IndexError(f"That part lies outside a tensor of shape {ref.value.shape}.")

    def refs(self) -> Iterator[Ref]:
        yield self.ref

    def _summary(self) -> Summary | None:
        if self.window == self.whole:
            return self.model.numbers.summary(self.ref)
        placed = self.model.numbers.array(self.ref)
        if placed is None:
            return None
        (array, device), (top, bottom, left, right) = placed, self.window
        part = device._backend.run(lambda xp: array.reshape(self.matrix)[top:bottom, left:right])
        return summarise(part, device)

    def render(self) -> dict[str, Any]:
        summary = self._summary()
        is_summary, advice = self.model.numbers.is_summary(self.ref), self.model.record.advice
        if summary is None:
            why = "Only a summary was kept, so no part of it can be shown."
            return {"html": not_kept(why if is_summary else "These numbers were not kept.", advice)}
        if not summary.size:
            return {"html": note("It has no elements.")}
        top, bottom, left, right = self.window
        tall, wide = block_shape((bottom - top, right - left))
        shape, pooled = self.ref.value.shape, (tall, wide) != (1, 1)
        digits = self.model.digits
        figures = statistics_line(summary, digits, with_norm=self.ref.kind == "gradient")
        if not summary.has_thumbnail:
            return {"html": join(figures, not_kept("Only these figures were kept.", advice))}
        shown = join(tag("div", tag("div", cells(summary, digits)), class_="adept-scroll"), figures)
        if is_summary and pooled:  # with no rows and columns, the page offers no click
            why = f"Only this summary was kept. Each cell is {summary.pooling}."
            return {"html": join(shown, not_kept(why, advice))}
        hint = f"Each cell is {summary.pooling}."
        texts = wording.numbers(
            summary.grid.ravel().tolist(), digits + 1, whole=summary.whole_numbers
        )
        return {
            "html": join(shown, note(hint) if pooled else None),
            "texts": texts,
            "pooled": pooled,
            "rows": _axis(top, bottom, tall, shape[:-1], _ZOOMED_ROWS),
            "columns": _axis(left, right, wide, shape[-1:], _ZOOMED_COLUMNS),
        }


@functools.lru_cache(maxsize=64)  # a tensor's stages, and most of a model's tensors, are alike
def _axis(
    start: int, stop: int, block: int, dims: Shape, least: int
) -> list[tuple[str, int, int, int]]:
    """Per cell: its index as text, its first position, and the range to show on zooming in."""

    def text(at: int) -> str:
        index = []
        for size in reversed(dims):
            at, own = divmod(at, size)
            index.append(str(own))
        return ", ".join(reversed(index))

    found = []
    for first in range(start, stop, block):
        last = min(first + block, stop) - 1
        label = text(first) if last == first else f"{text(first)} … {text(last)}"
        length = max(block, least)
        begin = max(min(first, stop - length), start)
        found.append((label, first, begin, min(begin + length, stop)))
    return found


class HistogramPanel(Panel):
    """Of the value, and of the gradient at one stage."""

    def __init__(self, model: ViewModel, value: Ref, gradient: Ref | None) -> None:
        self.model = model
        self.shown = {"value": value} | ({"gradient": gradient} if gradient else {})

    def refs(self) -> Iterator[Ref]:
        yield from self.shown.values()

    def render(self) -> dict[str, Any]:
        charts = (self._chart(name, ref) for name, ref in self.shown.items())
        return {"html": tag("div", charts, class_="adept-histograms")}

    def _chart(self, name: str, ref: Ref) -> Markup:
        summary, placed = self.model.numbers.summary(ref), self.model.numbers.array(ref)
        if summary is not None and placed is None:
            return note(f"Only a summary of the {name} was kept: {parts.statistics(summary)}")
        if summary is None or placed is None or not summary.size:
            return note(f"The {name} has no numbers to show.")
        counts = histogram(*placed, summary)
        tallest, width = max(*counts, 1), (summary.high - summary.low) / len(counts)
        bars = (
            tag(
                "i",
                style=f"height:{math.ceil(100 * count / tallest)}%",
                title=f"{count:,} from {wording.number(summary.low + at * width, 3)}",
            )
            for at, count in enumerate(counts)
        )
        ends = [tag("span", wording.number(end, 3)) for end in (summary.low, summary.high)]
        return tag(
            "figure",
            tag(
                "div",
                bars,
                class_="adept-bins",
                role="img",
                aria_label=f"Histogram of the {name}. {parts.statistics(summary)}",
            ),
            tag("div", ends[0], tag("b", name), ends[1], class_="adept-axis"),
            note(parts.special_counts(summary), tone="muted" if summary.is_finite else "bad"),
        )
