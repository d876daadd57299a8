"""Opening a pass as a widget or a figure."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from adept.tensors.tensor import Tensor
from adept.tracing.looking.snapshot import Snapshot, take_snapshot
from adept.tracing.looking.stages import snapshot_of_stage, snapshot_through_stage
from adept.tracing.naming.variables import Variables
from adept.tracing.programs.trace import Trace
from adept.viz.figure import Figure, check_choice, is_count
from adept.viz.model.subject import Subject
from adept.viz.presentation import Presentation
from adept.viz.scene.layout import DIRECTIONS

if TYPE_CHECKING:
    from adept.viz.widget import BackwardView


def present(snapshot: Snapshot, depth: int | None = None, direction: str = "LR") -> Presentation:
    check_choice("direction", direction, DIRECTIONS)
    if depth is not None and not is_count(depth):
        raise ValueError(f"depth is how many levels to open: 0 or more, or None; not {depth!r}.")
    return Presentation.first(Subject(snapshot), depth, direction)


def snapshot_of(
    root: Tensor | Trace,
    gradient: Tensor | None,
    stage: int | None,
    *,
    to_step: bool,
    variables: Variables | None = None,
) -> Snapshot:
    if not isinstance(root, Trace):
        if stage is not None:
            raise TypeError("stage= goes with a trace, as from adept.record(num_backwards=1).")
        return take_snapshot(root, gradient, variables)
    if gradient is not None:
        raise TypeError("gradient= goes with a tensor. A trace has the gradients it recorded.")
    if to_step:
        with suppress(RuntimeError):  # with no graph to go back through, its ops step forward
            return snapshot_through_stage(root, stage or 0, variables)
    return snapshot_of_stage(root, stage or 0, variables)


def backward(
    root: Tensor | Trace,
    /,
    gradient: Tensor | None = None,
    *,
    depth: int | None = None,
    direction: str = "LR",
    stage: int | None = None,
) -> BackwardView:
    """A widget that steps through the backward pass from `root`. It changes no `.grad`.

    A root that is not a scalar needs `gradient`. `depth` is how many levels of modules and scopes
    start open; None folds to fit. `direction` is "LR", "TB", "RL" or "BT". Given a trace, it goes
    back through the ops of one `stage`: through stage 1, that is the second derivative.
    """
    from adept.viz.widget import BackwardView  # figures alone need no ipywidgets

    snapshot = snapshot_of(root, gradient, stage, to_step=True)
    return BackwardView(present(snapshot, depth, direction))


def graph(
    root: Tensor | Trace,
    /,
    step: int | None = None,
    depth: int | None = None,
    direction: str = "LR",
    theme: str = "light",
    *,
    gradient: Tensor | None = None,
    color_by: str = "step",
    stage: int | None = None,
) -> Figure:
    """A picture of the backward pass from `root`, to display or save. It changes no `.grad`.

    `step=None` is the finished pass, and `depth=None` folds to fit. `direction` is "LR", "TB",
    "RL" or "BT"; `theme` is "light" or "dark"; `color_by` is "step", "gradient" or "device".
    A root that is not a scalar needs `gradient`. Given a trace, it shows the ops of one `stage`:
    stage 1 is what backward itself ran.
    """
    snapshot = snapshot_of(root, gradient, stage, to_step=False)
    return Figure(present(snapshot, depth, direction), step, theme, color_by)
