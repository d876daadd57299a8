"""The viewer: a widget that steps through backward, and figures to save."""

from adept.viz.api import backward, graph
from adept.viz.figure import Figure

__all__ = ["Figure", "backward", "graph"]
