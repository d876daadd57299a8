"""Closing the widgets that a cell showed when the cell runs again.

Jupyter only clears them from the page. They would hold their passes until the kernel ends.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any


def on_rerun(shell: Any, action: Callable[[], None]) -> None:
    """Do `action` before the cell that is running runs again, if the front end names its cells."""
    _reruns(shell).add(action)


class _Reruns:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._actions: defaultdict[str, list[tuple[Any, Callable[[], None]]]] = defaultdict(list)
        shell.events.register("pre_run_cell", self._before_cell)

    def add(self, action: Callable[[], None]) -> None:
        request, cell = self._running()
        if cell:
            self._actions[cell].append((request, action))

    def _before_cell(self, _: object) -> None:
        request, cell = self._running()
        # A magic such as %%capture runs a cell inside the cell.
        if cell and cell in self._actions and self._actions[cell][-1][0] != request:
            for _request, action in self._actions.pop(cell):
                action()

    def _running(self) -> tuple[Any, str | None]:
        """The ids of the front end's request and of its cell."""
        message = getattr(self._shell, "parent_header", None) or {}
        metadata = message.get("metadata", {})
        cell = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
        return message.get("header", {}).get("msg_id"), cell


_reruns = functools.cache(_Reruns)
