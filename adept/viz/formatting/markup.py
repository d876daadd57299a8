"""Building SVG and HTML so that users' text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from typing import TypeAlias

# XML has no way to hold these.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Markup(str):
    """Finished markup. Any other string is text, and gets escaped."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def printable(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def escape(text: str) -> str:
    return html.escape(printable(text))


def join(*content: Content) -> Markup:
    parts: list[str] = []
    for item in content:
        if isinstance(item, Markup):
            parts.append(item)
        elif isinstance(item, str):
            parts.append(escape(item))
        elif item is not None:
            parts.append(join(*item))
    return Markup("".join(parts))


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. In attribute names `_` stands for `-`, and `class_` for `class`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    if name == "img":
        return Markup(f"<img{written}/>")
    return Markup(f"<{name}{written}>{join(*content)}</{name}>")


def _attribute(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else coordinate(value)


def coordinate(number: float) -> str:
    return f"{number:.2f}".rstrip("0").rstrip(".")
