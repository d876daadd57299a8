"""The live widget: a thin shell that shows a Board's markup."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import ipywidgets
import traitlets
from IPython.display import display

from adept.viz import assets
from adept.viz.export import outputs
from adept.viz.formatting.markup import tag
from adept.viz.live.board import Board
from adept.viz.notebook.clearing import after_clearing
from adept.viz.notebook.reruns import on_rerun
from adept.viz.notebook.stills import WidgetWithStill, display_live
from adept.viz.widget import BackwardView, as_message

Opener = Callable[[int | None], BackwardView]  # takes a banner's position, or None

_LEAST_PAUSE = 1.0  # seconds before a picture is sent a second time


class ChartsWidget(WidgetWithStill):
    _esm = assets.read("watch.js")
    _css = assets.styles() + assets.read("watch.css")
    heading = traitlets.Unicode().tag(sync=True)
    body = traitlets.Unicode().tag(sync=True)
    action = traitlets.Unicode(help="The button's text; empty hides it.").tag(sync=True)

    def show(self, board: Board, action: str | None = None, has_buttons: bool = True) -> None:
        heading, body = board.heading(), board.html(has_buttons)
        with self.hold_sync():
            self.heading, self.body = str(heading), str(body)  # marimo takes no subclass
            self.action = self.action if action is None else action

    def close(self) -> None:
        layout = self._trait_values.get("layout") if self.comm is not None else None
        super().close()
        if layout is not None:
            layout.close()


class MarimoView:
    """Only the charts: marimo lets a running cell make a widget, but not a click."""

    def __init__(self, board: Board) -> None:
        self._panel = ChartsWidget(heading=str(board.heading()))
        self._panel.on_msg(lambda panel, *_: panel.send({"settled": True}))  # it drops nothing
        sys.modules["marimo"].output.append(self._panel)

    def show(self, board: Board) -> None:
        self._panel.show(board, has_buttons=False)

    def finish(self, board: Board, action: str) -> None:
        self.show(board)
        if action:
            hint = tag(
                "p", f"{action} in another cell, with the watch's ", tag("code", "open()"), "."
            )
            self._panel.body += tag("div", hint, class_="adept-footer")

    def close(self) -> None:
        self._panel.close()


class JupyterView:
    """Two outputs: the charts with room for the stepper, and a picture for the saved notebook.

    The picture follows the run, as a reload or a restart may cut the cell off at any time.
    """

    def __init__(self, shell: Any, board: Board, open_stepper: Opener) -> None:
        self._open_stepper: Opener | None = open_stepper
        self._panel = ChartsWidget(heading=str(board.heading()))
        self._panel.on_msg(self._on_message)
        # What a message handler displays goes to the log console, so the stepper needs a place.
        self._box = ipywidgets.VBox([self._panel])
        self._picture = self._stand_in(board)
        self._is_finished = False
        self._next_repeat = 0.0
        self._display()
        self._stop_following = after_clearing(shell, self._display)
        on_rerun(shell, self.close)

    def show(self, board: Board, action: str | None = None) -> None:
        self._picture = self._stand_in(board)
        self._still.update(self._picture, raw=True)
        self._panel.show(board, action)

    def finish(self, board: Board, action: str) -> None:
        self._stop_following()
        self.show(board, action)
        self._is_finished, self._next_repeat = True, 0.0

    def close(self) -> None:
        self._stop_following()
        self._open_stepper, self._picture = None, {}
        for widget in (*self._box.children, self._box.layout, self._box):
            widget.close()

    def _stand_in(self, board: Board) -> dict[str, str]:
        return outputs.stand_in(board.drawing(), board.description, self._panel._still)

    def _display(self) -> None:
        display_live(self._box, self._panel)
        # A loop may clear its output at every turn. The next update fills the place.
        picture = self._picture if self._may_repeat() else {"text/plain": ""}
        self._still = display(picture, raw=True, display_id=True)

    def _may_repeat(self) -> bool:
        if time.monotonic() < self._next_repeat:
            return False
        self._next_repeat = time.monotonic() + _LEAST_PAUSE
        return True

    def _on_message(self, panel: ChartsWidget, message: Any, buffers: Any) -> None:
        if message["kind"] == "open":
            panel.send({"problem": self._open(message.get("finding"))})
        elif self._is_finished and self._may_repeat():
            # The server drops messages that come too fast, so the page asks until it has these.
            self._still.update(self._picture, raw=True)
            panel.send_state(["heading", "body", "action"])
            panel.send({"settled": True})

    def _open(self, finding: int | None) -> str:
        """Returns what went wrong, if anything."""
        assert self._open_stepper is not None
        try:
            earlier = self._box.children[1:]
            self._box.children = self._panel, self._open_stepper(finding)
            for stepper in earlier:
                stepper.close()
        except (Exception, KeyboardInterrupt) as error:
            return as_message(error)
        return ""
