"""The questions that the browser can ask for the outline and the Parameters table.

rows:GROUP      the rows under a group; under 0 are the outermost
parameters      the whole table
"""

from __future__ import annotations

import math
from typing import Any

from adept.viz.model.view_model import ViewModel
from adept.viz.scene.groups import Group
from adept.viz.scene.outline import Outline
from adept.viz.sidebar import tree
from adept.viz.sidebar.rows import OutlineRows
from adept.viz.sidebar.table import parameter_table

_ROWS_AHEAD = 600
_ROWS_OFFLINE = 20_000
_ELEMENTS_AHEAD = 20_000_000  # the norms of more take long enough to be felt


def ahead(model: ViewModel, outline: Outline, *, offline: bool) -> dict[str, Any] | None:
    """The answers that go with the first message. None for a graph that has no outline."""
    if not tree.inner_rows(outline.root):
        return None
    found = _rows(model, outline, outline.root, _ROWS_OFFLINE if offline else _ROWS_AHEAD)
    elements = sum(math.prod(each.shape) for each in model.parameters)
    if offline or (len(model.parameters) <= _ROWS_AHEAD and elements <= _ELEMENTS_AHEAD):
        found["parameters"] = parameter_table(model)
    return found


def answer(model: ViewModel, outline: Outline, question: str) -> dict[str, Any]:
    if question == "parameters":
        return {question: parameter_table(model)}
    return _rows(model, outline, outline.groups[int(question.removeprefix("rows:"))], _ROWS_AHEAD)


def _rows(model: ViewModel, outline: Outline, start: Group, room: int) -> dict[str, Any]:
    """Those under `start`, and then level by level as many more as there is room for."""
    maker, queue = OutlineRows(model, outline), [start]
    found = {}
    for group in queue:
        if room <= 0:
            break
        rows = found[f"rows:{group.number}"] = maker.under(group)
        room -= len(rows)
        # Backward starts at the end.
        queue += [outline.groups[row["group"]] for row in reversed(rows) if "hasRows" in row]
    return found
