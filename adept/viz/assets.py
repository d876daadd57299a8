"""The front end's built files."""

from __future__ import annotations

import functools
from importlib import resources

from adept.viz.formatting import palette
from adept.viz.panels.grid import cell_styles


@functools.cache
def read(name: str) -> str:
    return (resources.files("adept.viz") / "static" / name).read_text(encoding="utf-8")


def styles() -> str:
    return palette.stylesheet() + cell_styles() + read("viewer.css")
