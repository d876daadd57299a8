"""Which groups are open."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator

from adept.viz.scene.groups import Group, Item
from adept.viz.scene.outline import FLAT_LIMIT, Outline

MOST_CARDS = 2000
_COMFORTABLE = 16  # what a first view aims for
_SMALL_MODEL = 8  # the same for a model, whose cards mostly stand in one row
_TOO_FEW = 5  # below this a view says nothing, and is worth making larger
_MOST_AT_FIRST = 40

Opened = frozenset[Group]


def visible(outline: Outline, opened: Opened, group: Group | None = None) -> Iterator[Item]:
    """The items that get a card."""
    for child in (group or outline.root).children:
        if isinstance(child, Group) and child in opened:
            yield from visible(outline, opened, child)
        else:
            yield child


def count_cards(outline: Outline, opened: Opened) -> int:
    return sum(1 for _ in visible(outline, opened))


def to_fit(outline: Outline) -> Opened:
    """Open the largest groups first, and like groups together, while the view stays small."""
    has_modules = any(group.kind == "module" for group in outline.groups)
    if outline.root.cards <= (_SMALL_MODEL if has_modules else FLAT_LIMIT):
        return frozenset(outline.groups)
    opened = frozenset(group for group in outline.groups if group.cards == 1) | {outline.root}
    while True:
        items = list(visible(outline, opened))
        alike: dict[tuple[int, str, str], list[Group]] = {}
        for item in items:
            if isinstance(item, Group) and item.ops > 1 and not _is_recurrent_layer(item):
                alike.setdefault((item.depth, item.kind, item.detail), []).append(item)
        comfortable = _SMALL_MODEL if has_modules else _COMFORTABLE
        for groups in sorted(alike.values(), key=lambda groups: -sum(each.ops for each in groups)):
            after = len(items) + sum(len(each.children) - 1 for each in groups)
            tells_nothing = len(items) < _TOO_FEW or groups[0].ops > 0.9 * outline.root.ops
            if after <= (
                _MOST_AT_FIRST if tells_nothing and not _is_stack(groups) else comfortable
            ):
                opened |= set(groups)
                break
        else:
            return opened


def _is_recurrent_layer(group: Group) -> bool:
    """Whether it is one layer of a model, with a loop inside, which reads best as one card."""
    if group.kind != "module" or group.is_whole_model:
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
    found = [group for group in outline.groups[1:] if name in (group.name, group.label)]
    if not found:
        known = list(dict.fromkeys(group.name for group in outline.groups[1:]))
        close = difflib.get_close_matches(str(name), known) or known[:6]
        hint = f"Try {', '.join(map(repr, close))}." if close else "This graph has no groups."
        raise KeyError(f"There is no group named {name!r} to expand or collapse. {hint}")
    return found


def expanded(outline: Outline, opened: Opened, groups: Iterable[Group]) -> Opened:
    """`opened` with `groups`, and whatever they are hidden in."""
    return opened.union(*([group, *outline.ancestors(group)] for group in groups))


def collapsed(opened: Opened, groups: Iterable[Group]) -> Opened:
    return opened.difference(*(group.walk() for group in groups))


def halved(outline: Outline, opened: Opened) -> Opened:
    """Fold the deepest levels until at most half the cards are left, or nothing is open."""
    most = count_cards(outline, opened) // 2
    for depth in reversed(range(max(group.depth for group in opened))):
        opened = frozenset(group for group in opened if group.depth <= depth)
        if count_cards(outline, opened) <= most:
            break
    return opened


def check_size(outline: Outline, opened: Opened) -> None:
    cards = count_cards(outline, opened)
    if cards > MOST_CARDS:
        raise ValueError(
            f"That would show {cards:,} cards, and more than {MOST_CARDS:,} cannot be read or "
            "laid out. Collapse other groups first, use a smaller depth, or open the viewer on "
            "an intermediate tensor."
        )
