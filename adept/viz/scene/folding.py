"""Which groups are open."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator

from adept.records.ops import Role
from adept.records.tables import Value
from adept.viz.scene.groups import Group, Item
from adept.viz.scene.outline import Outline

MOST_CARDS = 2000
_COMFORTABLE = 14  # what a first view aims for
_TOO_FEW = 5  # below this a view says nothing, and is worth making larger
_MOST_AT_FIRST = 24

Opened = frozenset[Group]


def visible(group: Group, opened: Opened) -> Iterator[Item]:
    """The items in a group that get a card."""
    for child in group.children:
        if isinstance(child, Group) and child in opened:
            yield from visible(child, opened)
        else:
            yield child


def count_cards(group: Group, opened: Opened) -> int:
    return sum(1 for _ in visible(group, opened))


def is_deep(group: Group) -> bool:
    """Whether its steps are better followed inside it. One layer reads best as one card."""
    if group.kind != "module" or group.ops > 3:
        return group.ops > 0
    work = (each for each in group.children if not isinstance(each, Value))
    return sum(2 if isinstance(each, Group) else not each.op.is_a(Role.VIEW) for each in work) > 1


def whole_model(outline: Outline) -> Group | None:
    """The outermost module, if there is just one. The whole graph then goes by its name."""
    models = [each for each in outline.root.children if getattr(each, "is_whole_model", False)]
    return models[0] if len(models) == 1 and isinstance(models[0], Group) else None


def shown_body(group: Group) -> Group:
    """What entering a group shows: itself, unless all it has is one group, such as a loop."""
    while group.kind != "root" and len(group.children) == 1:
        (only,) = group.children
        if not (isinstance(only, Group) and is_deep(only)):
            break
        group = only
    return group


def trail(outline: Outline, opened: Opened, item: Item) -> list[Group]:
    """The groups to enter, from the root on, until `item` has a card or is part of a layer's."""
    found = [outline.root]
    for group in list(outline.ancestors(item))[-2::-1]:
        is_inside = found[-1] is not outline.root and shown_body(found[-1]).depth >= group.depth
        if not is_inside and group not in opened and (is_deep(group) or group.kind == "leaves"):
            found.append(group)
    return found


def tells_nothing(outline: Outline, opened: Opened) -> bool:
    """Whether it has very few cards, or nearly all the work is in one that is no stack."""
    items = list(visible(outline.root, opened))
    groups = (each for each in items if isinstance(each, Group) and not _is_stack([each]))
    return len(items) < _TOO_FEW or any(each.ops > 0.9 * outline.root.ops for each in groups)


def first_views(outline: Outline) -> list[Opened]:
    """Ways to open the whole graph, best first. Each opens the largest groups of the next."""
    model = whole_model(outline)
    views = [frozenset(filter(None, (outline.root, model)))]
    while True:
        items = list(visible(outline.root, views[-1]))
        alike: dict[tuple[int, str, str], list[Group]] = {}
        for item in items:
            if isinstance(item, Group) and is_deep(item) and not _is_recurrent_layer(item):
                alike.setdefault((item.depth, item.kind, item.detail), []).append(item)
        for groups in sorted(alike.values(), key=lambda groups: -sum(each.ops for each in groups)):
            after = len(items) + sum(len(each.children) - 1 for each in groups)
            is_needed = len(items) < _TOO_FEW or groups[0].ops > 0.9 * outline.root.ops
            if after <= (_MOST_AT_FIRST if is_needed and not _is_stack(groups) else _COMFORTABLE):
                views.append(views[-1].union(groups))
                break
        else:
            return views[::-1]


def _is_recurrent_layer(group: Group) -> bool:
    """Whether it is one layer of a model, with a loop inside, which reads best as one card."""
    if group.kind != "module":
        return False
    kinds = {each.kind for each in group.walk() if each is not group}
    return "loop" in kinds and "module" not in kinds


def _is_stack(groups: list[Group]) -> bool:
    """Whether these are like blocks among other things, which read best as "blocks ×48"."""
    return groups[0].repeats > 0 and groups[0].kind != "loop" and groups[0].depth > 1


def to_depth(outline: Outline, depth: int) -> Opened:
    """Open `depth` levels. The outermost module, which goes by its class name, is not a level."""

    def level(group: Group) -> int:
        around = (group, *outline.ancestors(group))
        return sum(each.kind != "root" and not each.is_whole_model for each in around)

    return frozenset(group for group in outline.groups if level(group) <= depth)


def named(outline: Outline, name: str) -> list[Group]:
    """The groups with this path, name or label. The first is the one to enter."""
    if not isinstance(name, str):
        raise TypeError(f"A group goes by a string, such as 'blocks.0', not by {name!r}.")
    groups = list(outline.root.walk())[1:]
    found = [group for group in groups if name in (group.path, group.name, group.label)]
    if not found:
        known = list(dict.fromkeys(group.name for group in groups))
        close = difflib.get_close_matches(name, known) or known[:6]
        hint = f"Try {', '.join(map(repr, close))}." if close else "This graph has no groups."
        raise KeyError(f"There is no group named {name!r}. {hint}")
    return sorted(found, key=lambda group: group.path != name)


def to_enter(outline: Outline, path: str) -> Group:
    return outline.root if isinstance(path, str) and not path else named(outline, path)[0]


def expanded(outline: Outline, opened: Opened, groups: Iterable[Group]) -> Opened:
    """`opened` with `groups`, and whatever they are hidden in."""
    return opened.union(
        *([group, *outline.ancestors(group), *_few_stretches(group)] for group in groups)
    )


def _few_stretches(group: Group) -> Opened:
    """They open with it: a short group has stretches only once a canvas has had to make room."""
    stretches = frozenset(each for each in group.walk() if each.is_stretch)
    if count_cards(group, stretches) > _MOST_AT_FIRST:
        return frozenset()
    return stretches.intersection(group.children)


def collapsed(opened: Opened, groups: Iterable[Group]) -> Opened:
    return opened.difference(*(group.walk() for group in groups))


def halved(group: Group, opened: Opened) -> Opened:
    """Fold the deepest levels until at most half the cards are left, or nothing is open."""
    most = count_cards(group, opened) // 2
    for depth in reversed(range(max(each.depth for each in opened))):
        opened = frozenset(each for each in opened if each.depth <= depth)
        if count_cards(group, opened) <= most:
            break
    return opened


def check_size(group: Group, opened: Opened) -> None:
    cards = count_cards(group, opened)
    if cards > MOST_CARDS:
        raise ValueError(
            f"That would show {cards:,} cards, and more than {MOST_CARDS:,} cannot be read or "
            "laid out. Collapse other groups first, use a smaller depth, or open the viewer on "
            "an intermediate tensor."
        )
