"""The viewer: a widget that steps through backward, figures to save, and live charts."""

from typing import TYPE_CHECKING

from adept.viz.api import backward, graph
from adept.viz.figure import Figure
from adept.viz.live.watch import Watch, watch
from adept.viz.table.table import Table

__all__ = ["BackwardView", "Figure", "Table", "Watch", "backward", "graph", "watch"]

if TYPE_CHECKING:
    from adept.viz.widget import BackwardView
else:

    def __getattr__(name: str) -> type:
        if name != "BackwardView":
            raise AttributeError(f"module 'adept.viz' has no attribute {name!r}")
        from adept.viz.widget import BackwardView  # figures alone need no ipywidgets

        return BackwardView


def __dir__() -> list[str]:
    return __all__
