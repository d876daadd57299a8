"""`with adept.viz.watch(model):`."""

from __future__ import annotations

import math
import os
import sys
import time
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adept.backend import files
from adept.capturing.iterations import IterationRecorder, layers_of
from adept.capturing.logs.recorder import start_recording, stop_recording
from adept.diagnosis.rules import findings_of
from adept.nn.modules.module import Module
from adept.records.file import SUFFIX
from adept.records.iterations import Iteration
from adept.records.passes import Pass
from adept.viz.api import present
from adept.viz.export import outputs, still
from adept.viz.figure import Figure
from adept.viz.formatting.palette import THEMES, resolve
from adept.viz.live.board import Board
from adept.viz.live.history import History
from adept.viz.live.layers import Layer
from adept.viz.options import Options, check_choice

if TYPE_CHECKING:
    from adept.viz.live.widget import JupyterView, MarimoView
    from adept.viz.widget import BackwardView

Pairs = list[tuple[float, float]]

_LEAST_PAUSE = 0.5  # seconds between updates: Jupyter drops messages that come too fast
_PAUSE_PER_COST = 400  # so that drawing takes a quarter of a percent of the time
_MOST_PAUSE = 4.0
_FORMATS = ("svg", "png", "pdf", SUFFIX.removeprefix("."))


def watch(model: Module, *, max_mib: float = 256) -> Watch:
    """Chart a training loop while it runs: `with adept.viz.watch(model) as w:`.

    It shows the loss, each layer's gradient norm and update-to-weight ratio, and the first
    iteration that went non-finite. `w.open()` then steps through that iteration, or else the last.
    Each backward pass that reaches the model is an iteration, and keeps up to `max_mib` of values.
    Outside a notebook nothing is shown: use `w.save("run.svg")`.
    """
    return Watch(model, max_mib=max_mib)


class Watch:
    """A training run that is being watched, or was. `adept.viz.watch` makes one.

    Curves are lists of (iteration, value), with NaN where they stop being finite. In a long run
    each pair is the mean of its neighbours. On a GPU, reading any of this waits for the device.
    """

    def __init__(self, model: Module, *, max_mib: float = 256) -> None:
        layers = [Layer(each) for each in layers_of(model)]
        if not isinstance(max_mib, int | float) or not 0 <= max_mib < math.inf:
            raise ValueError(f"max_mib is a number of MiB, 0 or more; not {max_mib!r}.")
        self._model = type(model).__name__
        self._max_bytes = int(max_mib * 2**20)
        self._history = History(layers, self._max_bytes)
        self._recorder: IterationRecorder | None = None
        self._state = "not started"
        self._parameters = [parameter for _, parameter in model.named_parameters()]
        self._is_fault_shown = False
        self._view: JupyterView | MarimoView | None = None
        self._next_update = 0.0

    @property
    def iterations(self) -> int:
        """How many backward passes have reached the model. They are numbered from 0."""
        return self._current.count

    @property
    def first_non_finite(self) -> int | None:
        """The first iteration with an inf or NaN in its loss or in a parameter's gradient."""
        fault = self._current.fault
        return None if fault is None else fault.iteration

    @property
    def losses(self) -> Pairs:
        """The value that each backward pass started from."""
        return self._current.loss.pairs()

    @property
    def gradient_norms(self) -> dict[str, Pairs]:
        """By layer, the norm of the gradient that the pass computed, before any clipping."""
        return {layer.name: layer.gradient_norm.pairs() for layer in self._current.layers}

    @property
    def update_ratios(self) -> dict[str, Pairs]:
        """By layer, the norm of the change in its parameters over their norm before it."""
        return {layer.name: layer.update_ratio.pairs() for layer in self._current.layers}

    def open(self, *, depth: int | None = None, direction: str = "LR") -> BackwardView:
        """The stepper on the first iteration that went non-finite, or else on the last."""
        from adept.viz.widget import BackwardView  # scripts need no ipywidgets

        return BackwardView(present(self._kept_pass(), Options(depth=depth, direction=direction)))

    def graph(
        self,
        step: int | None = None,
        depth: int | None = None,
        direction: str = "LR",
        theme: str = "light",
        *,
        color_by: str = "step",
    ) -> Figure:
        """The iteration that `open` shows, as a figure like that of `adept.viz.graph`."""
        options = Options(depth=depth, direction=direction, is_figure=True)
        shown = present(self._kept_pass(), options)
        return Figure(shown, step, theme, color_by)

    def svg(self, *, theme: str = "light") -> str:
        """The charts as the text of a standalone SVG file."""
        check_choice("theme", theme, list(THEMES))
        return resolve(self._board().drawing(), theme)

    def save(self, path: str | os.PathLike[str], *, theme: str = "light") -> None:
        """Write the charts to a .svg, .png or .pdf; or the pass that `open` shows, as .adept."""
        path = Path(path).expanduser()
        kind = path.suffix.lower().removeprefix(".")
        check_choice(f"The ending of {str(path)!r}", kind, _FORMATS)
        if f".{kind}" == SUFFIX:
            record = self._kept_pass()
            findings_of(record)
            record.save(path)
            return
        source = self.svg(theme=theme)
        if kind == "png":
            files.write(path, still.png(source))
        else:
            files.write(path, still.pdf(source) if kind == "pdf" else source)

    def close(self) -> None:
        """Remove the widget, and let go of the iteration that it kept. The curves stay."""
        if self._state == "training":
            raise RuntimeError("This watch is still running. Close it after its `with` block.")
        self._history.kept = None
        if self._view is not None:
            self._view.close()
            self._view = None

    def __enter__(self) -> Watch:
        if self._recorder is not None:
            raise RuntimeError("A watch serves one `with` block. Call adept.viz.watch again.")
        parameters, self._parameters = self._parameters, []
        self._recorder = IterationRecorder(parameters, self._max_bytes, self._take)
        self._state = "training"
        self._view = self._show_in_notebook()
        start_recording(self._recorder)
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        assert self._recorder is not None
        stop_recording(self._recorder)
        if kind is None:
            self._state = "finished"
        else:
            interrupted = issubclass(kind, KeyboardInterrupt)
            self._state = "interrupted" if interrupted else f"stopped by {kind.__name__}"
        try:
            self._history.finish(self._recorder.weights())
        except Exception:
            if kind is None:  # otherwise the block's own error, such as a full GPU, is the news
                raise
        finally:
            self._recorder.close()
            self._recorder.note_names()
            if self._view is not None:
                kept = self._history.kept
                self._view.finish(self._board(), f"Open iteration {kept.number:,}" if kept else "")
        if self._view is None and kind is None and not self._history.count:
            warnings.warn(self._why_empty(), stacklevel=2)

    def __repr__(self) -> str:
        return f"<Watch: {self._board().description}>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        board = self._board()
        return outputs.figure(board.drawing(), board.description, None) | {"text/plain": repr(self)}

    @property
    def _current(self) -> History:
        if self._state == "training":
            self._history.catch_up()
        return self._history

    def _show_in_notebook(self) -> JupyterView | MarimoView | None:
        marimo, ipython = sys.modules.get("marimo"), sys.modules.get("IPython")
        in_marimo = marimo is not None and marimo.running_in_notebook()
        shell = ipython and ipython.get_ipython()
        if not (in_marimo or getattr(shell, "kernel", None)):
            return None
        from adept.viz.live.widget import JupyterView, MarimoView

        board = self._board()
        return MarimoView(board) if in_marimo else JupyterView(shell, board, self.open)

    def _take(self, iteration: Iteration) -> None:
        self._history.add(iteration)
        if self._history.fault is not None and not self._is_fault_shown:
            assert self._recorder is not None
            self._recorder.note_names()  # before the loop gives the names to other tensors
            self._is_fault_shown, self._next_update = True, 0.0
        if self._view is not None and time.monotonic() >= self._next_update:
            self._history.catch_up()
            started = time.thread_time()
            self._view.show(self._board())
            cost = time.thread_time() - started
            pause = min(max(cost * _PAUSE_PER_COST, _LEAST_PAUSE), _MOST_PAUSE)
            self._next_update = time.monotonic() + pause

    def _board(self) -> Board:
        history = self._current
        empty = not history.count and self._state != "training"
        return Board(history, self._model, self._state, self._why_empty() if empty else None)

    def _why_empty(self) -> str:
        if self._recorder is None:
            return "Put the training loop inside `with adept.viz.watch(model) as w:`."
        if self._recorder.other_passes:
            return (
                f"Backward ran, but reached no parameter of this {self._model}. Check that it is "
                "the model being trained, and that its parameters require grad."
            )
        return (
            "No backward pass ran in the block, on the thread that entered it. Put the loop that "
            "calls loss.backward() in it."
        )

    def _kept_pass(self) -> Pass:
        kept = self._current.kept
        if kept is None:
            raise RuntimeError("This watch is closed." if self.iterations else self._why_empty())
        return kept.recording.freeze()
