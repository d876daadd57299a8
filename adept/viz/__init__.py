"""The viewer: a widget that steps through backward, figures to save, and live charts."""

from adept.viz.api import backward, graph
from adept.viz.figure import Figure
from adept.viz.live.watch import Watch, watch

__all__ = ["Figure", "Watch", "backward", "graph", "watch"]
