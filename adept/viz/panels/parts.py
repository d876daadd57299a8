"""Pieces of HTML that the panels share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from adept.records.summary import Summary, matrix_shape
from adept.records.tables import Value
from adept.viz.draw.heatmap import LEGEND, image_url, levels
from adept.viz.draw.readings import NOT_KEPT, gradient_colour, gradient_reading
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel


class Panel(ABC):
    """The answer to one of the browser's questions."""

    uncaptioned = 0  # how many tensors a step's caption has no line for

    def refs(self) -> Iterable[Ref | None]:
        """The arrays that `render` will want summarised, so that they can be fetched together."""
        return ()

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


def amount(summary: Summary | None) -> Markup:
    return toned(gradient_reading(summary), gradient_colour(summary))


def link(text: str, **data: str | int) -> Markup:
    """A button that looks like text. The front end acts on its `data-` attribute."""
    return tag("button", text, type="button", class_="adept-link", **data)


def name_link(model: ViewModel, value: Value, text: str | None = None) -> Markup:
    return link(text or model.name(value, 26), data_inspect=model.value_ids[value])


def table(headings: Iterable[str], rows: Iterable[Markup], kind: str) -> Markup:
    head = tag("tr", (tag("th", heading, scope="col") for heading in headings))
    return tag("table", tag("thead", head), tag("tbody", rows), class_=f"adept-table adept-{kind}")


def row(*cells: Content, kind: str | None = None) -> Markup:
    return tag("tr", (tag("td", cell) for cell in cells), class_=kind and f"adept-{kind}")


def thumbnail(summary: Summary | None, caption: str, *, transposed: bool = False) -> Markup:
    """A heat map with a caption; a number, if that is all there is."""
    if summary is None or summary.size <= 1:
        shown = tag(
            "div", NOT_KEPT if summary is None else gradient_reading(summary), class_="adept-lone"
        )
        return tag("figure", shown, tag("figcaption", caption))
    cells = levels(summary.grid.T if transposed else summary.grid, summary.peak)
    rows, columns = cells.shape
    cell = min(16, 56 / rows)
    shape = summary.shape
    if transposed:  # as the matrix that is drawn, with any batch dimensions stacked
        shape = matrix_shape(shape)[::-1]
    image = tag(
        "img",
        src=image_url(cells),
        width=round(min(max(columns * max(cell, 3), 20), 96)),
        height=round(max(rows * cell, 14)),
        alt=f"heat map, {gradient_reading(summary)}",
        title=statistics(summary),
    )
    return tag("figure", image, tag("figcaption", f"{caption} {wording.shape(shape)}"))


def sign(text: str) -> Markup:
    return tag("span", text, class_="adept-sign")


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
    for device, usage in model.memory.at(step).items():
        values, saved, gradients, spared = map(wording.size_in_bytes, usage)
        text = f" values {values} · saved {saved}"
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
