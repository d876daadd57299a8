"""Opening a pass as a widget or a figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.tensors.tensor import Tensor
from adept.tracing.snapshot import Snapshot, take_snapshot
from adept.viz.figure import Figure, check_choice
from adept.viz.model.subject import Subject
from adept.viz.presentation import Presentation
from adept.viz.scene.layout import DIRECTIONS

if TYPE_CHECKING:
    from adept.viz.widget import BackwardView


def present(snapshot: Snapshot, depth: int | None = None, direction: str = "LR") -> Presentation:
    check_choice("direction", direction, DIRECTIONS)
    if depth is not None and (not isinstance(depth, int) or depth < 0):
        raise ValueError(f"depth is how many levels to open: 0 or more, or None; not {depth!r}.")
    return Presentation.first(Subject(snapshot), depth, direction)


def backward(
    root: Tensor, gradient: Tensor | None = None, *, depth: int | None = None, direction: str = "LR"
) -> BackwardView:
    """A widget that steps through the backward pass from `root`. It changes no `.grad`.

    A root that is not a scalar needs `gradient`. `depth` is how many levels of modules and scopes
    start open; None folds to fit.
    """
    from adept.viz.widget import BackwardView  # figures alone need no ipywidgets

    return BackwardView(present(take_snapshot(root, gradient), depth, direction))


def graph(
    root: Tensor,
    step: int | None = None,
    depth: int | None = None,
    direction: str = "LR",
    theme: str = "light",
    *,
    gradient: Tensor | None = None,
    colour: str = "step",
) -> Figure:
    """A picture of the backward pass from `root`, to display or save. It changes no `.grad`.

    `step=None` is the finished pass, and `depth=None` folds to fit. `direction` is "LR", "TB",
    "RL" or "BT"; `theme` is "light" or "dark"; `colour` is "step", "gradient" or "device".
    """
    return Figure(present(take_snapshot(root, gradient), depth, direction), step, theme, colour)
