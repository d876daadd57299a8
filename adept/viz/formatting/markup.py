"""Building SVG and HTML so that users' text stays text."""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Iterable
from typing import TypeAlias

# XML has no way to hold these.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL = re.compile(f"[&<>\"']|{_FORBIDDEN.pattern}")


class Markup(str):
    """Finished markup. Any other string is text, and gets escaped."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def printable(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def escape(text: str) -> str:
    return html.escape(printable(text)) if _SPECIAL.search(text) else text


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
        [_attribute(key, value) for key, value in attributes.items() if value is not None]
    )
    if name == "img":
        return Markup(f"<img{written}/>")
    return Markup(f"<{name}{written}>{join(*content) if content else ''}</{name}>")


@functools.lru_cache(maxsize=1024)  # most recur, and a picture has tens of thousands
def _attribute(key: str, value: str | float) -> str:
    text = escape(value) if isinstance(value, str) else coordinate(value)
    return f' {key.rstrip("_").replace("_", "-")}="{text}"'


def coordinate(number: float) -> str:
    return f"{number + 0.0:.2f}".rstrip("0").rstrip(".")
