"""The live widget: a thin shell that shows a Board's markup."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from adept.viz import assets
from adept.viz.export import outputs
from adept.viz.formatting.markup import tag
from adept.viz.live.board import Board
from adept.viz.widget import BackwardView, as_message


class ChartsWidget(anywidget.AnyWidget):
    _esm = assets.read("watch.js")
    _css = assets.styles() + assets.read("watch.css")
    heading = traitlets.Unicode().tag(sync=True)
    body = traitlets.Unicode().tag(sync=True)
    action = traitlets.Unicode(help="The button's text; empty hides it.").tag(sync=True)


class LiveView:
    """Two outputs: the panel with room for the stepper, and a picture for the saved notebook."""

    def __init__(self, board: Board, open_stepper: Callable[[], BackwardView]) -> None:
        self._open_stepper = open_stepper
        self._panel = ChartsWidget(heading=board.heading())
        self._panel.on_msg(self._on_click)
        # What a message handler displays goes to the log console, so the stepper needs a place.
        self._box = ipywidgets.VBox([self._panel])
        display(self._box)
        note = tag("p", "The charts appear here when the block ends.", class_="adept-still")
        self._still = display({"text/html": note, "text/plain": ""}, raw=True, display_id=True)

    def show(self, board: Board, action: str = "") -> None:
        heading, body = board.heading(), board.html()
        with self._panel.hold_sync():
            self._panel.heading, self._panel.body, self._panel.action = heading, body, action

    def finish(self, board: Board, action: str) -> None:
        self.show(board, action)
        self._still.update(outputs.stand_in(board.drawing(), board.description), raw=True)

    def close(self) -> None:
        self._panel.on_msg(self._on_click, remove=True)
        for widget in (*self._box.children[1:], self._panel.layout, self._panel):
            widget.close()
        self._box.layout.close()
        self._box.close()

    def _on_click(self, panel: ChartsWidget, message: Any, buffers: Any) -> None:
        problem = ""
        try:
            earlier, self._box.children = self._box.children[1:], (panel, self._open_stepper())
            for stepper in earlier:
                stepper.close()
        except (Exception, KeyboardInterrupt) as error:
            problem = as_message(error)
        panel.send({"problem": problem})
