"""The small parts that cards and docked weights are drawn from."""

from __future__ import annotations

from adept.viz.draw.text import is_norm, label
from adept.viz.formatting.markup import Markup, tag
from adept.viz.formatting.palette import paint

NO_GRADIENT = {"constant": "none", "cut": "cut off"}  # by state


def reading_label(
    text: str,
    x: float,
    y: float,
    size: float,
    colour: str,
    part: str,
    is_left: bool = False,
    mono: bool = False,
) -> Markup:
    anchor, italic = None if is_left else "end", text in ("pending", "adding up")
    style = {"mono": mono or is_norm(text), "bold": colour == "bad", "italic": italic}
    return label(text, x, y, size, colour, anchor=anchor, part=part, **style)


def empty_slot(x: float, y: float, width: float, height: float, reading: str) -> Markup:
    """Dashed while something is still to come; struck through if nothing will."""
    pending = reading in ("pending", "adding up", "", "?")
    path = f"M{x:.1f} {y}h{width:.1f}v{height}h-{width:.1f}z"
    if reading in NO_GRADIENT.values():
        path += f"m0 {height}l{width:.1f} -{height}"
    stroke = paint("edge" if pending else "line")
    return tag(
        "path", d=path, fill="none", stroke=stroke, stroke_dasharray="3 2.5" if pending else None
    )


def fold_icon(x: float, y: float, *, plus: bool, **data: int) -> Markup:
    """A boxed plus or minus. Drawn, since not every font has one."""
    sign = f"M{x + 2.5:.1f} {y + 5.5:.1f}h6" + "m-3 -3v6" * plus
    return tag(
        "g",
        tag("rect", x=x - 5, y=y - 5, width=21, height=21, fill=paint("card"), fill_opacity=0),
        tag("rect", x=x, y=y, width=11, height=11, rx=2, fill=paint("card"), stroke=paint("ink")),
        tag("path", d=sign, stroke=paint("ink"), stroke_width=1.3),
        class_="adept-fold",
        **data,
    )
