"""A drawing as a cell's output."""

from __future__ import annotations

import base64
import re

from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import DARK_PAGES, resolve, variables

# An SVG in an <img> takes the `color-scheme` of that element for the reader's preference.
_THEMES = (
    f"svg{{{variables('light')}}}@media(prefers-color-scheme:dark){{svg{{{variables('dark')}}}}}"
)
_FOLLOW_PAGE = (
    ".adept-figure{color-scheme:light}"
    + ",".join(f"{page} .adept-figure" for page in DARK_PAGES)
    + "{color-scheme:dark}"
)
# With no kernel, JupyterLab has only "Loading widget..." or "model not found" where the widget was.
_WIDGET = ".jp-OutputArea-output.lm-Panel"
_HIDE_ABSENT_WIDGET = (
    f".jp-OutputArea-child:has(>{_WIDGET}):not(:has(>{_WIDGET}>*))"
    ":has(+.jp-OutputArea-child .adept-still){display:none!important}"
)
_WIDTH = re.compile(r' width="(\d+)"')
_LEAST_SCALE = 0.6  # a notebook shrinks a wide picture to fit; beyond this, it scrolls instead
_STILL_NOTE = "A still picture. Run the cell for the widget."


def figure(drawing: str, description: str, theme: str | None) -> dict[str, str]:
    """With no `theme`, it follows the page's."""
    return _bundle(drawing, description, theme, _image(drawing, description, theme))


def stand_in(drawing: str, description: str, name: str) -> dict[str, str]:
    """What a saved notebook shows in place of the widget before it, which hides it by `name`."""
    html = tag(
        "div",
        _image(drawing, description, None),
        tag("p", _STILL_NOTE, style="margin:0;font:12px sans-serif;opacity:.7"),
        tag("style", Markup(_HIDE_ABSENT_WIDGET)),
        class_=f"adept-still {name}",
    )
    return _bundle(drawing, description, None, html)


def _bundle(drawing: str, description: str, theme: str | None, html: str) -> dict[str, str]:
    svg = resolve(drawing, theme or "light")
    # marimo takes no subclass of str.
    return {
        "text/html": str(html),
        "image/svg+xml": str(svg),
        "text/plain": f"<Figure: {description}>",
    }


def _image(drawing: str, description: str, theme: str | None) -> Markup:
    """A notebook that is not trusted shows no SVG output, but does show an <img>."""
    if theme is None:
        svg = f"{drawing.removesuffix('</svg>')}<style>{_THEMES}</style></svg>"
    else:
        svg = resolve(drawing, theme)
    url = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    least = round(int(_WIDTH.findall(drawing[: drawing.index(">")])[0]) * _LEAST_SCALE)
    image = tag(
        "img", class_="adept-figure", src=url, alt=description, style=f"min-width:{least}px"
    )
    return join(image, None if theme else tag("style", Markup(_FOLLOW_PAGE)))
