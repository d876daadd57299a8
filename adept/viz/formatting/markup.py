"""Building SVG and HTML so that users' text stays text."""

from __future__ import annotations

import functools
import html
import re
from collections.abc import Iterable
from typing import TypeAlias

# XML has no way to hold these.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SPECIAL = re.compile(f"[&<>\"'{_FORBIDDEN.pattern[1:]}")
_MOST_REMEMBERED = 1024


class Markup(str):
    """Finished markup. Any other string is text, and gets escaped."""

    __slots__ = ()


Content: TypeAlias = "str | Iterable[Content] | None"


def printable(text: str) -> str:
    return _FORBIDDEN.sub("\ufffd", text)


def escape(text: str) -> str:
    return html.escape(printable(text)) if _SPECIAL.search(text) else text


def join(*content: Content) -> Markup:
    return Markup(_written(content))


def _written(content: Iterable[Content]) -> str:
    parts: list[str] = []
    for item in content:
        if type(item) is Markup:
            parts.append(item)
        elif item is not None:
            parts.append(escape(item) if isinstance(item, str) else _written(item))
    return "".join(parts)


def tag(name: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """An element. In attribute names `_` stands for `-`, and `class_` for `class`."""
    written = "".join(map(_ATTRIBUTES.__getitem__, attributes.items())) if attributes else ""
    if not content:
        return Markup(f"<img{written}/>" if name == "img" else f"<{name}{written}></{name}>")
    inner = content[0]
    if len(content) > 1 or type(inner) is not Markup:
        inner = escape(inner) if len(content) == 1 and type(inner) is str else _written(content)
    return Markup(f"<{name}{written}>{inner}</{name}>")


def style(**attributes: str | float | None) -> str:
    """Attributes as `tag` writes them, for an element that recurs too often to be built by that."""
    return "".join(map(_ATTRIBUTES.__getitem__, attributes.items()))


class _Attributes(dict[tuple[str, str | float | None], str]):
    """By name and value. Most recur, and a picture has tens of thousands."""

    def __missing__(self, attribute: tuple[str, str | float | None]) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        key, value = attribute
        if value is None:
            return self.setdefault(attribute, "")
        text = escape(value) if isinstance(value, str) else coordinate(value)
        return self.setdefault(attribute, f' {key.rstrip("_").replace("_", "-")}="{text}"')


_ATTRIBUTES = _Attributes()


def translation(x: float, y: float) -> str:
    return f"translate({coordinate(x)} {coordinate(y)})"


@functools.lru_cache(_MOST_REMEMBERED)
def coordinate(number: float) -> str:
    return f"{number + 0.0:.2f}".rstrip("0").rstrip(".")
