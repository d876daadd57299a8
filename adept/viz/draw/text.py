"""Text in SVG, and how much room it takes. There is no browser to ask."""

from __future__ import annotations

import functools
import unicodedata

from adept.records.phrases import shorten
from adept.viz.formatting.markup import Markup, coordinate, escape, style
from adept.viz.formatting.palette import MONO, paint

_MONO_EM = 0.605
# Helvetica's, rounded up. Digits and most small letters have 0.56, and most capitals 0.73.
_SANS_EM = {
    **dict.fromkeys("ijl'", 0.23),
    **dict.fromkeys(" .,:;|!ftI/[]·", 0.28),
    **dict.fromkeys('r(){}-*"›', 0.36),
    **dict.fromkeys("₀₁₂₃₄₅₆₇₈₉²³ᵀ′", 0.42),
    **dict.fromkeys("cksvxyzJ", 0.5),
    **dict.fromkeys("+−×=<>±≤≥≠≈√", 0.59),
    **dict.fromkeys("GOQw", 0.78),
    **dict.fromkeys("mM⊙%", 0.89),
    **dict.fromkeys("W@…→←", 1.02),
}


@functools.lru_cache(maxsize=1024)
def width_of(text: str, size: float, *, mono: bool = False, bold: bool = False) -> float:
    """An estimate that errs on the wide side."""
    ems = 0.0
    for character in text:
        if not character.isascii() and unicodedata.east_asian_width(character) in "WF":
            ems += 1.25
        elif mono:
            ems += _MONO_EM
        else:
            ems += _SANS_EM.get(character, 0.73 if character.isupper() else 0.56)
    return ems * size * (1.1 if bold and not mono else 1)


@functools.lru_cache(maxsize=1024)
def fitted(text: str, room: float, size: float, *, mono: bool = False, bold: bool = False) -> str:
    """`text` on one line, shortened until it fits."""
    text = " ".join(text.split())
    shown, length = text, min(len(text), max(int(room / (0.23 * size)), 2))
    while length > 1 and width_of(shown, size, mono=mono, bold=bold) > room:
        length = min(length, len(shown)) - 1
        shown = shorten(text, length)
    return shown


def label(
    text: str,
    x: float,
    y: float,
    size: float,
    colour: str = "ink",
    *,
    anchor: str | None = None,
    mono: bool = False,
    bold: bool = False,
    italic: bool = False,
    part: str | None = None,
) -> Markup:
    start = f'<text class="adept-{part}"' if part else "<text"
    font = _font(size, colour, anchor, mono, bold, italic)
    return Markup(f'{start} x="{coordinate(x)}" y="{coordinate(y)}"{font}>{escape(text)}</text>')


@functools.cache
def _font(
    size: float, colour: str, anchor: str | None, mono: bool, bold: bool, italic: bool
) -> str:
    return style(
        font_size=size,
        fill=paint(colour),
        text_anchor=anchor,
        font_family=MONO if mono else None,
        font_weight="bold" if bold else None,
        font_style="italic" if italic else None,
    )


SMALL = 11.0  # no text is smaller
PILL_HEIGHT = 18.0


def is_norm(text: str) -> bool:
    """Norms are set in the monospaced font, since Arial has no double bar."""
    return text.startswith("‖")


@functools.lru_cache(maxsize=256)
def pill_width(text: str) -> float:
    return width_of(text, SMALL, mono=is_norm(text), bold=True) + 10


@functools.lru_cache(maxsize=256)
def pill(text: str, transform: str, colour: str, *, is_quiet: bool = False) -> Markup:
    """A small rounded label. `transform` moves its centre from the origin."""
    width, stroke = pill_width(text), paint(f"{colour}-soft" if is_quiet else colour)
    size = {"width": width, "height": PILL_HEIGHT, "rx": PILL_HEIGHT / 2}
    outline = style(x=-width / 2, y=-PILL_HEIGHT / 2, **size, fill=paint("card"), stroke=stroke)
    words = label(
        text, 0, 3.9, SMALL, colour, anchor="middle", mono=is_norm(text), bold=not is_quiet
    )
    return Markup(f'<g transform="{transform}"><rect{outline}></rect>{words}</g>')
