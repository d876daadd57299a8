"""Opening a pass as a widget or a figure."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from adept.capturing.freezing import Excerpt
from adept.capturing.locating import locate
from adept.capturing.naming.variables import Variables
from adept.diagnosis.api import Captured, captured
from adept.programs.stages import excerpt_of_stage, excerpt_through_stage
from adept.programs.trace import Trace
from adept.records.collector import collector_paused
from adept.records.passes import Pass
from adept.tensors.tensor import Tensor
from adept.viz.figure import Figure, check_choice, is_count
from adept.viz.layout.sheet import DIRECTIONS
from adept.viz.model.view_model import ViewModel
from adept.viz.presentation import Presentation

if TYPE_CHECKING:
    from adept.viz.widget import BackwardView


def present(
    record: Pass, depth: int | None, direction: str, inside: str = "", *, is_figure: bool = False
) -> Presentation:
    check_choice("direction", direction, DIRECTIONS)
    if depth is not None and not is_count(depth):
        raise ValueError(f"depth is how many levels to open: 0 or more, or None; not {depth!r}.")
    return Presentation.first(ViewModel(record), depth, direction, inside, is_figure)


def pass_of(
    root: Tensor | Trace | Captured,
    gradient: Tensor | None,
    stage: int | None,
    *,
    to_step: bool,
    variables: Variables | None = None,
) -> Pass:
    if isinstance(root, Trace):
        if gradient is not None:
            raise TypeError("gradient= goes with a tensor. A trace has the gradients it recorded.")
        return _excerpt_of_trace(root, stage or 0, to_step, variables).freeze()
    if stage is not None:
        raise TypeError("stage= goes with a trace, as from adept.record(num_backwards=1).")
    return captured(root, gradient=gradient) or locate(root, gradient, variables).freeze()


def _excerpt_of_trace(
    trace: Trace, stage: int, to_step: bool, variables: Variables | None
) -> Excerpt:
    if to_step:
        with suppress(RuntimeError):  # with no graph to go back through, its ops step forward
            return excerpt_through_stage(trace, stage, variables)
    return excerpt_of_stage(trace, stage, variables)


def backward(
    root: Tensor | Trace | Captured,
    /,
    gradient: Tensor | None = None,
    *,
    depth: int | None = None,
    direction: str = "LR",
    stage: int | None = None,
    inside: str = "",
) -> BackwardView:
    """A widget that steps through the backward pass from `root`. It changes no `.grad`.

    A root that is not a scalar needs `gradient`. `depth` is how many levels of modules and scopes
    start open; None folds to fit. `direction` is "LR", "TB", "RL" or "BT". Given a trace, it goes
    back through the ops of one `stage`: through stage 1, that is the second derivative.
    `inside` is the group to show first, such as "blocks.3.attn".
    """
    from adept.viz.widget import BackwardView  # figures alone need no ipywidgets

    with collector_paused():
        record = pass_of(root, gradient, stage, to_step=True)
        return BackwardView(present(record, depth, direction, inside))


def graph(
    root: Tensor | Trace | Captured,
    /,
    step: int | None = None,
    depth: int | None = None,
    direction: str = "LR",
    theme: str = "light",
    *,
    gradient: Tensor | None = None,
    color_by: str = "step",
    stage: int | None = None,
    inside: str = "",
) -> Figure:
    """A picture of the backward pass from `root`, to display or save. It changes no `.grad`.

    `step=None` is the finished pass, and `depth=None` folds to fit. `direction` is "LR", "TB",
    "RL" or "BT"; `theme` is "light" or "dark"; `color_by` is "step", "gradient" or "device".
    A root that is not a scalar needs `gradient`. Given a trace, it shows the ops of one `stage`:
    stage 1 is what backward itself ran. `inside` is the group to show, such as "blocks.3.attn".
    """
    with collector_paused():
        record = pass_of(root, gradient, stage, to_step=False)
        shown = present(record, depth, direction, inside, is_figure=True)
        return Figure(shown, step, theme, color_by)
