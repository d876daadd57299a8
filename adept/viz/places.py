"""Which group to show for a place that the page wants to go to."""

from __future__ import annotations

from collections.abc import Mapping

from adept.records.tables import Value
from adept.viz.presentation import Presentation
from adept.viz.scene import folding
from adept.viz.scene.groups import Group


def group_for(shown: Presentation, place: Mapping[str, int]) -> Group:
    """A place is a "step", a "value", a "group" to enter, or the "card" of a folded group."""
    ((kind, number),) = place.items()
    outline = shown.outline
    if kind == "step":
        return shown.home(shown.timeline.calls[number - 1]) if number else outline.root
    if kind == "value":
        return group_with(shown, shown.model.record.values[number])
    group = outline.groups[number]
    if group is folding.whole_model(outline) and group in shown.opened:
        return outline.root
    return shown.home(group) if kind == "card" else group


def group_with(shown: Presentation, value: Value) -> Group:
    return shown.home(shown.model.record.makers.get(value, value))
