"""The picture at one step, as SVG; and as PNG or PDF made from that."""

from __future__ import annotations

from typing import Any

from adept.viz.draw.picture import document
from adept.viz.presentation import Presentation


def drawing(shown: Presentation, step: int | None, colour: str) -> str:
    """The SVG, before it has a theme."""
    picture = shown.picture
    body = picture.at(shown.timeline.count + 1 if step is None else step, colour)
    title = picture.description if step is None else f"{picture.description}, at step {step}"
    return document(body, picture.width, picture.height, title)


def _converter() -> Any:
    try:
        import vl_convert
    except ImportError:
        raise ImportError(
            "PNG and PDF need the `export` extra: pip install vl-convert-python. "
            "SVG needs nothing more."
        ) from None
    return vl_convert


def png(source: str, longest_side: float) -> bytes:
    # Twice the size for sharp text, short of what image viewers refuse to open.
    return bytes(_converter().svg_to_png(source, scale=min(2.0, 16000 / longest_side)))


def pdf(source: str) -> bytes:
    return bytes(_converter().svg_to_pdf(source))
