"""Which groups have a row in the outline, and what each is called there."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from adept.viz.scene.groups import Group
from adept.viz.scene.outline import Outline

_MOST_LIFTED = 100


def inner_rows(group: Group) -> list[Group]:
    """Stretches only make room on a canvas, so they are left out unless they spare a long list."""
    own = [child for child in group.children if isinstance(child, Group)]
    if group.kind == "root":
        models = [each for each in own if each.is_whole_model]
        if len(models) == 1 and (lifted := inner_rows(models[0])):
            return [row for each in own for row in (lifted if each is models[0] else [each])]
    named = list(itertools.islice(_through_stretches(group), _MOST_LIFTED + 1))
    if 0 < len(named) <= _MOST_LIFTED:
        return named + [each for each in own if each.kind == "leaves"]
    return own


def _through_stretches(group: Group) -> Iterator[Group]:
    for child in group.children:
        if isinstance(child, Group):
            yield from _through_stretches(child) if child.is_stretch else [child]


def short_name(outline: Outline, group: Group) -> str:
    """Its label without the path of the rows above it."""
    around = [each for each in outline.ancestors(group) if not each.is_stretch]
    name = relative(group.label, [each.name for each in around])
    is_like_the_others = around[0].repeats > 0
    if name.partition(":")[0].isdigit() and group.kind == "module":
        return name.partition(":")[0] + f": {group.detail}" * (not is_like_the_others)
    return name


def relative(path: str, around: list[str]) -> str:
    for start in around:
        if start and path.startswith((f"{start}.", f"{start}/")):
            return path[len(start) + 1 :]
    return path
