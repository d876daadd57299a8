"""One PDF of slides: the forward pass, and then the backward pass."""

from __future__ import annotations

import io

from adept.viz.export import slides, still
from adept.viz.formatting import progress
from adept.viz.presentation import Presentation


def pdf(shown: Presentation, theme: str, colour: str) -> bytes:
    try:
        import pypdf
    except ImportError:
        raise ImportError(
            "A PDF of slides needs the `export` extra: pip install pypdf vl-convert-python. "
            "A folder of SVG slides needs nothing more."
        ) from None
    directions = {"Forward": shown.changed(backward=False)}
    if shown.model.has_backward and shown.model.tangents is None:
        directions["Backward"] = shown.changed(backward=True)
    pages = [
        (title, each, step)
        for title, each in directions.items()
        for step in range(each.timeline.count + 1)
    ]
    deck = pypdf.PdfWriter()
    for at in progress.counting(len(pages), "Slides", "slide"):
        title, each, step = pages[at]
        page = still.pdf(slides.slide(each, step, theme, colour))
        deck.append(io.BytesIO(page), outline_item=None if step else title)
    file = io.BytesIO()
    deck.write(file)
    return file.getvalue()
