"""Displaying a widget with a still picture after it, which is all that a saved notebook has."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.core.getipython import get_ipython
from IPython.display import display


class WidgetWithStill(anywidget.AnyWidget):
    """While it is on the page, it hides whatever has the class that `_still` names."""

    _still = traitlets.Unicode().tag(sync=True)

    def __init__(self, **traits: Any) -> None:
        super().__init__(_still=f"adept-still-{secrets.token_hex(6)}", **traits)
        shell: Any = get_ipython()
        if shell is not None:
            shell.display_formatter.ipython_display_formatter.for_type(ipywidgets.Box, _display_box)

    def _stand_in(self) -> dict[str, str]:
        """The still picture, as an output."""
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        display_live(self, self)
        display(self._stand_in(), raw=True)


def display_live(widget: ipywidgets.Widget, ours: WidgetWithStill) -> None:
    """`widget`, which is or holds `ours`. With no kernel it leaves no text above the picture."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    _, metadata = ours._repr_mimebundle_() or ({}, {})  # Colab needs this to load anywidget
    output = {"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}
    display(output, metadata=metadata, raw=True)


def _display_box(box: ipywidgets.Box) -> None:
    if ours := list(dict.fromkeys(_inside(box))):
        display_live(box, ours[0])
        for widget in ours:
            display(widget._stand_in(), raw=True)
    elif hasattr(box, "_ipython_display_"):
        box._ipython_display_()
    else:
        raise NotImplementedError  # IPython then displays it as usual


def _inside(widget: ipywidgets.Widget) -> Iterator[WidgetWithStill]:
    if isinstance(widget, WidgetWithStill) and widget.comm is not None:
        yield widget
    elif isinstance(widget, ipywidgets.Box):
        for child in widget.children:
            yield from _inside(child)
