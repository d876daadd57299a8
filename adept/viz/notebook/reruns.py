"""Closing the widget that a cell showed when the cell runs again.

Jupyter only clears it from the page. It would hold its pass until the kernel ends.
"""

from __future__ import annotations

import re
from typing import Any

from adept.viz.widget import BackwardView

_OUTPUT_NAMES = re.compile(r"_{1,3}|_\d+")


class Reruns:
    """It touches only the result of a bare `%backward`, and not once that has been given a name."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._shown: dict[str, BackwardView] = {}  # by the cell's id

    def before_cell(self, cell: Any) -> None:
        view = self._shown.pop(cell.cell_id, None)
        if view is None:
            return
        names = (name for name, item in list(self._shell.user_ns.items()) if item is view)
        if all(map(_OUTPUT_NAMES.fullmatch, names)):
            view.close()

    def after_cell(self, outcome: Any) -> None:
        if outcome is None or not isinstance(outcome.result, BackwardView):
            return
        cell = outcome.info
        if cell.cell_id and cell.raw_cell.rstrip().rpartition("\n")[2].startswith("%backward"):
            self._shown[cell.cell_id] = outcome.result
