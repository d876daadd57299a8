"""The picture at one step, as SVG; and as PNG or PDF made from that."""

from __future__ import annotations

import math
import re
import textwrap
import unicodedata
from typing import Any

from adept.viz.canvas import Canvas
from adept.viz.draw.chips import chip, chip_width
from adept.viz.draw.picture import document
from adept.viz.draw.text import SMALL, fitted, label, width_of
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.layout.sheet import SIDE
from adept.viz.model.differences import Differences

_MARGIN, _HEADING = 8, 24
_SIZE = re.compile(r'width="(\d+)" height="(\d+)"')
_TEXT = re.compile('(<text[^<>]*? y="([^"]*)"[^<>]*>)([^<>]+)')
_SCRIPT, _RARE = re.compile("[₀-₉]+|ᵀ"), re.compile(r"([⊙⊗‖ȧȯ\u1e00-\u1eff]|\w[\u0302\u0307])")
_LONGEST_PDF = 14_400  # units; Acrobat opens no larger page
_LONGEST_PNG, _MOST_PIXELS = 16_000, 100_000_000  # image viewers refuse more


def drawing(canvas: Canvas, step: int | None, colour: str) -> str:
    """The SVG, before it has a theme."""
    picture, layout = canvas.picture, canvas.layout()
    body = picture.at(layout, canvas.timeline.count + 1 if step is None else step, colour)
    title = picture.description if step is None else f"{picture.description}, at step {step}"
    top, width, words = _MARGIN, layout.width, Markup()
    if canvas.group.kind != "root" or not canvas.model.is_lesson:
        words, right = heading(canvas, max(width, 600))
        top, width = top + _HEADING, max(width, right + SIDE)
    if (found := canvas.model.differences) is not None:
        lines = _comparison(found, max(width, 600) - 2 * SIDE)
        words = join(
            words, (label(x, SIDE, top + 12 + 15 * at, SMALL) for at, x in enumerate(lines))
        )
        top, width = top + 15 * len(lines) + 14, max(width, 600)
    content = join(words, tag("g", body, transform=f"translate(0 {top})"))
    return document(content, width, layout.height + top + _MARGIN, title)


def _comparison(found: Differences, room: float) -> list[str]:
    """What the widget's banner says, and what the marks mean."""
    origin = found.comparison.origin
    message = origin.finding.message if origin else ": ".join(found.comparison.verdict)
    text = message + f" Δ is the {found.about}." * (origin is not None)
    return textwrap.wrap(text, int(room / (0.54 * SMALL)))


def heading(canvas: Canvas, room: float) -> tuple[Markup, float]:
    """The breadcrumb, with the device if the cards leave it out; and where that ends."""
    text = " › ".join(name for _, name in canvas.crumbs) + f" · {canvas.detail}" * bool(
        canvas.detail
    )
    text = fitted(text, room - 160, 12.5, bold=True)
    words, right = (
        label(text, SIDE, 22, 12.5, "muted", bold=True),
        SIDE + width_of(text, 12.5, bold=True),
    )
    if len(canvas.placement.devices) > 1:
        return words, right
    (device,) = canvas.placement.devices
    return join(words, chip(device, right + 6, 11)), right + 6 + chip_width(device)


def _converter() -> Any:
    try:
        import vl_convert
    except ImportError:
        raise ImportError(
            "PNG and PDF need the `export` extra: pip install vl-convert-python. "
            "SVG needs nothing more."
        ) from None
    return vl_convert


def _size(source: str) -> tuple[int, int]:
    width, height = _SIZE.findall(source[: source.index(">")])[0]
    return int(width), int(height)


def _for_converter(source: str) -> str:
    """For one character that its font lacks, the converter would set a whole line in another."""

    def shifted(found: re.Match[str]) -> str:
        shift = "super" if found[0] == "ᵀ" else "sub"
        plain = unicodedata.normalize("NFKC", found[0])
        return tag("tspan", plain, baseline_shift=shift, font_size="72%")

    def in_runs(found: re.Match[str]) -> str:
        start, y, text = found.groups()
        runs = [text] if "text-anchor" in start else _RARE.split(text)
        first, *rest = (_SCRIPT.sub(shifted, run) for run in runs)
        # A run that has a place of its own also gets a font of its own.
        return "".join([start, first, *(f'<tspan y="{y}">{run}</tspan>' for run in rest if run)])

    return _TEXT.sub(in_runs, source)


def png(source: str) -> bytes:
    """At twice the size where it can be, for sharp text; never at less than its own."""
    width, height = _size(source)
    scale = min(2.0, _LONGEST_PNG / max(width, height), math.sqrt(_MOST_PIXELS / (width * height)))
    if scale < 1:
        raise ValueError(
            f"At {width:,} × {height:,} pixels this picture is too large for a PNG, and shrinking "
            "it would make its text unreadable. Save it as .svg or .pdf, or use a smaller depth."
        )
    return bytes(_converter().svg_to_png(_for_converter(source), scale=scale))


def pdf(source: str) -> bytes:
    """A large picture gets smaller units, which loses nothing."""
    width, height = _size(source)
    scale = min(_LONGEST_PDF / max(width, height), 1)
    size = f'width="{int(width * scale)}" height="{int(height * scale)}"'
    return bytes(_converter().svg_to_pdf(_SIZE.sub(size, _for_converter(source), count=1)))
