"""The still picture of a pass."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import graphviz

from adept.backend import files
from adept.records.file import SUFFIX
from adept.viz.draw.picture import COLOUR_MODES
from adept.viz.export import deck, dot, lecture, outputs, page, slides, still
from adept.viz.formatting.palette import THEMES, resolve
from adept.viz.options import check_choice, is_count
from adept.viz.presentation import Presentation
from adept.viz.table.table import WRITERS, Table
from adept.viz.table.traces import Trace, Tracer

FORMATS = ("svg", "dot", "html", "png", "pdf", *WRITERS)


def check_step(step: int, count: int) -> None:
    if not is_count(step) or step > count:
        raise ValueError(f"There is no step {step!r}: this pass has steps 0 to {count}.")


class Figure:
    """A picture of a pass at one step, which a notebook displays.

    Get one from `adept.viz.graph` or `%graph`; the constructor is not public.
    """

    def __init__(
        self,
        shown: Presentation,
        step: int | None = None,
        theme: str = "light",
        colour: str = "step",
        /,
        *,
        follows_page: bool = False,
    ) -> None:
        check_choice("theme", theme, list(THEMES))
        check_choice("color_by", colour, COLOUR_MODES)
        if step is not None:
            check_step(step, shown.timeline.count)
            step = int(step)
        self._paged, self._step, self._theme, self._colour = shown, step, theme, colour
        self._follows_page = follows_page  # in a notebook; a file has no page to follow

    @property
    def _shown(self) -> Presentation:
        return self._paged.still

    @property
    def steps(self) -> int:
        """How many steps the pass has."""
        return self._paged.timeline.count

    def svg(self) -> str:
        """The picture as the text of a standalone SVG file."""
        return resolve(self._drawing(), self._theme)

    def to_graphviz(self) -> graphviz.Digraph:
        """The graph as a `graphviz.Digraph` with plain labels."""
        return dot.digraph(self._shown.current, self._step)

    def table(self) -> Table:
        """The forward trace beside the backward one or the tangents, in at most 500 rows."""
        return Table(self._traces())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .svg, .dot, .png or .pdf; a .html that steps, offline; or the pass, as .adept.

        A .tex, .md or .csv gets the table.
        """
        path = Path(path).expanduser()
        kind = path.suffix.lower().removeprefix(".")
        if path.suffix.lower() == SUFFIX:
            self._shown.model.original.save(path)
            return
        if kind not in FORMATS:
            endings = ", ".join([*(f".{each}" for each in FORMATS), SUFFIX])
            raise ValueError(
                f"Cannot tell the format of {str(path)!r}. End it in one of {endings}."
            )
        files.write(path, self._encode(kind))

    def save_steps(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write a 16:9 SVG slide per step, from 0 on, of the part around it. Returns the paths.

        They replace all the slides of an earlier export to `folder`, and no other file.
        A path that ends in .pdf gets one deck: the forward pass, and then the backward pass.
        """
        path = Path(folder).expanduser()
        if path.suffix.lower() == ".pdf" and not path.is_dir():
            with files.writing(path) as file:  # a bad path shows before the slides are drawn
                files.write_all(file, self._deck())
            return [path]
        return deck.write(
            path,
            self.steps + 1,
            lambda step: slides.slide(self._shown, step, self._theme, self._colour),
        )

    def _deck(self) -> bytes:
        return lecture.pdf(self._shown, self._theme, self._colour)

    def _traces(self) -> list[Trace]:
        model, group = self._shown.model, self._shown.inside
        derivative = self._shown.timeline.derivative
        calls = model.record.calls[group.start : group.stop]
        tracer = Tracer(model, calls, self._step if derivative else None)
        return tracer.tangent_traces() if derivative == "tangent" else tracer.traces()

    def _drawing(self) -> str:
        return still.drawing(self._shown.current, self._step, self._colour)

    def _encode(self, kind: str) -> str | bytes:
        check_choice("The format", kind, FORMATS)
        if kind in WRITERS:
            return WRITERS[kind](self._traces())
        if kind == "dot":
            return str(self.to_graphviz().source)
        if kind == "html" and self._paged.model.options.blank:
            raise ValueError(
                "A page that steps would give the gradients away. For one that asks for them, "
                "use quiz=True or --quiz in place of blank."
            )
        if kind == "html":
            return page.html(self._paged, self._step, self._theme, self._colour)
        if kind == "png":
            return still.png(self.svg())
        return still.pdf(self.svg()) if kind == "pdf" else self.svg()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        theme = None if self._follows_page else self._theme
        return outputs.figure(self._drawing(), self._shown.description, theme)

    def __repr__(self) -> str:
        return f"<Figure: {self._shown.description}>"
