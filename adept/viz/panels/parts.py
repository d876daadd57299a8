"""Pieces of HTML that the panels share."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable
from typing import Any

from adept.backend.base import HostArray
from adept.records.summary import Summary
from adept.records.tables import Value
from adept.viz.draw.heatmap import LEGEND, image_url, levels
from adept.viz.draw.readings import gradient_colour, gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, escape, join, style, tag
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.working import Tile, Working


class Panel(ABC):
    """The answer to one of the browser's questions."""

    uncaptioned = 0  # how many tensors a step's caption has no line for

    def refs(self) -> Iterable[Ref | None]:
        """The arrays that `render` will want summarised, so that they can be fetched together."""
        return ()

    def workings(self) -> list[Working]:
        """For a slide, in place of a step's caption, if they have small tensors."""
        return []

    @abstractmethod
    def render(self) -> dict[str, Any]: ...


def note(*content: Content, tone: str = "muted") -> Markup:
    return tag("p", *content, class_=f"adept-note adept-{tone}")


def not_kept(what: str, advice: str) -> Markup:
    """A note on missing numbers, with a pass's advice, in which backticks mark code."""
    pieces = advice.split("`")
    return note(what, " ", *(tag("code", x) if at % 2 else x for at, x in enumerate(pieces)))


def toned(text: str, tone: str) -> Markup:
    return tag("b", text, class_=f"adept-{tone}")


def amount(summary: Summary | None, digits: int) -> Markup:
    return toned(gradient_reading(summary, digits), gradient_colour(summary))


def link(text: str, **data: str | int) -> Markup:
    """A button that looks like text. The front end acts on its `data-` attribute."""
    return Markup(
        f'<button type="button" class="adept-link"{style(**data)}>{escape(text)}</button>'
    )


def name_link(model: ViewModel, value: Value, text: str | None = None) -> Markup:
    return link(text or model.name(value, 26), data_inspect=model.value_ids[value])


def table(headings: Iterable[str], rows: Iterable[Markup], kind: str) -> Markup:
    return Markup(f"{_table_start(kind, *headings)}<tbody>{''.join(rows)}</tbody></table>")


@functools.lru_cache(maxsize=16)
def _table_start(kind: str, *headings: str) -> str:
    head = tag("thead", tag("tr", (tag("th", heading, scope="col") for heading in headings)))
    return f"<table{style(class_=f'adept-table adept-{kind}')}>{head}"


def row(*cells: str, kind: str | None = None) -> Markup:
    written = "</td><td>".join([x if type(x) is Markup else escape(x) for x in cells])
    return Markup(f"<tr{style(class_=kind and f'adept-{kind}')}><td>{written}</td></tr>")


def thumbnail(summary: Summary | None, caption: str, digits: int) -> Markup:
    return _figure(Tile(summary, caption), digits)


def _figure(tile: Tile, digits: int) -> Markup:
    """Its numbers if they are few, and else a heat map; with a caption."""
    summary = tile.summary
    if summary is None or summary.size <= 1 or not summary.has_thumbnail:
        shown = tag("div", gradient_reading(summary, digits), class_="adept-lone")
    elif tile.is_small:
        shown = _matrix(tile, summary, digits)
    else:
        shown = _heat_map(summary, tile.transposed, tile.peak or summary.peak)
    return tag("figure", shown, tag("figcaption", tile.caption))


def _matrix(tile: Tile, summary: Summary, digits: int) -> Markup:
    shades = levels(tile.grid, 2 * (tile.peak or summary.peak))
    rows = number_rows(tile.grid, shades, digits, summary.whole_numbers, tile.marked)
    return tag("table", rows, class_="adept-matrix")


def number_rows(
    grid: HostArray, shades: HostArray, digits: int, whole: bool, marked: Container[int] = ()
) -> Markup:
    """The rows of a table of coloured numbers."""
    texts = wording.numbers(grid.ravel().tolist(), digits, whole=whole).split()
    cells = [
        f'<td class="h{shade}{" adept-worked" * (at in marked)}">{text}</td>'
        for at, (text, shade) in enumerate(zip(texts, shades.ravel().tolist()))
    ]
    rows = (cells[at : at + grid.shape[1]] for at in range(0, grid.size, grid.shape[1]))
    return Markup("".join([f"<tr>{''.join(each)}</tr>" for each in rows]))


@functools.lru_cache(maxsize=32)  # what one step sends, the next shows for each of its inputs
def _heat_map(summary: Summary, transposed: bool, peak: float) -> Markup:
    cells = levels(Tile(summary, "", transposed).grid, peak)
    rows, columns = cells.shape
    cell = min(16, 56 / rows)
    return tag(
        "img",
        src=image_url(cells),
        width=round(min(max(columns * max(cell, 3), 20), 96)),
        height=round(max(rows * cell, 14)),
        alt=f"heat map, {gradient_reading(summary)}",
        title=statistics(summary),
    )


def tiles(row: Iterable[Tile | str], digits: int) -> Markup:
    shown = (sign(each) if isinstance(each, str) else _figure(each, digits) for each in row)
    return tag("div", shown, class_="adept-maps")


def sign(text: str) -> Markup:
    return tag("span", text, class_="adept-sign")


@functools.cache
def legend() -> Markup:
    keys = (
        tag("span", tag("i", style=f"background:{colour}"), name) for name, colour in LEGEND.items()
    )
    return tag("div", keys, class_="adept-legend")


def statistics(summary: Summary) -> str:
    whole = summary.whole_numbers
    low, high = (wording.number(end, whole=whole) for end in (summary.low, summary.high))
    finite = "" if summary.is_finite else "finite: "
    spread = f"mean {wording.number(summary.mean, 3)} · std {wording.number(summary.std, 3)}"
    figures = f"{finite}min {low} · max {high} · {spread} · " * (
        summary.infs + summary.nans < summary.size
    )
    return figures + special_counts(summary)


def special_counts(summary: Summary) -> str:
    counts = (
        wording.counted(summary.zeros, "zero"),
        f"{summary.infs:,} inf",
        f"{summary.nans:,} NaN",
    )
    return " · ".join(count.replace(" ", "\N{NO-BREAK SPACE}") for count in counts)


def memory_line(model: ViewModel, step: int) -> Markup:
    devices = []
    is_saved_known = any(usage.saved or usage.spared for usage in model.memory.at(0).values())
    for device, usage in model.memory.at(step).items():
        values, saved, gradients, spared = map(wording.size_in_bytes, usage)
        text = f" values {values}" + f" · saved {saved}" * is_saved_known
        text += f" ({spared} spared)" * bool(usage.spared)
        devices.append(tag("span", tag("b", device.label), f"{text} · gradients {gradients}"))
    return join(devices)


def step_answer(
    model: ViewModel, step: int | None, html: Markup, focus: Value, heading: str, caption: list[str]
) -> dict[str, Any]:
    """`step` is the backward step whose memory to give. `focus` is the tensor to inspect."""
    return {
        "html": html,
        "focus": model.value_ids[focus],
        "memory": "" if step is None else memory_line(model, step),
        "spoken": ". ".join([heading, *caption]),
    }
