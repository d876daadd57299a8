"""Finding groups that the user did not declare, from what repeats and where it was written."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from adept.records.tables import Call
from adept.viz.scene.groups import Group, Item, last_call

_MOST_CHILDREN = 24
_FEWEST_ALIKE = 3
_SMALLEST_FUNCTION = 3
_DEEPEST_LOOP = 8  # layers that run there and back again look like loops in loops without end


def merge_like_modules(parent: Group) -> list[Item]:
    """The parent's children, with each run such as blocks.0 to blocks.47 as one group."""

    def likeness(item: Item) -> Hashable:
        if not isinstance(item, Group) or item.kind != "module":
            return id(item)
        stem, _, last = item.name.rpartition(".")
        return (stem, item.detail, len(item.children)) if last.isdigit() else id(item)

    merged: list[Item] = []
    for _, alike in itertools.groupby(parent.children, likeness):
        run = list(alike)
        first = run[0]
        if len(run) < _FEWEST_ALIKE or not isinstance(first, Group):
            merged += run
        elif len(run) == len(parent.children) and _holds_directly(parent, first):
            parent.repeats = len(run)
            return run
        else:
            name = first.name.rpartition(".")[0] or first.detail
            merged.append(Group(name, "run", run, detail=first.detail, repeats=len(run)))
    return merged


def _holds_directly(parent: Group, module: Group) -> bool:
    """Whether `module` is an item of `parent` itself, and not of a list in it."""
    stem = module.name.rpartition(".")[0]
    return parent.kind == "module" and (stem == parent.name or (parent.is_whole_model and not stem))


def find_structure(items: list[Item], depth: int = 0) -> list[Item]:
    """Fewer items, by loop and by function."""
    return _functions(_loops(items, depth))


def _place(item: Item) -> Hashable:
    """Where in the source an item came from; the same on every turn of a loop."""
    if isinstance(item, Group):
        return item.name, item.kind
    call = last_call(item)
    return call.site, call.op.name


def _loops(items: list[Item], depth: int) -> list[Item]:
    if depth == _DEEPEST_LOOP:
        return items
    places = [_place(item) for item in items]
    last_seen = {place: at for at, place in enumerate(places)}
    found: list[Item] = []
    start = 0
    while start < len(items):
        # A loop lasts for as long as any place seen in it is still to come again.
        stop, at = last_seen[places[start]] + 1, start
        while at < stop:
            stop, at = max(stop, last_seen[places[at]] + 1), at + 1
        turns = _turns(items[start:stop], places[start:stop])
        if len(turns) > 2 and (count := _preparation(turns[0], turns[1])):
            found += _loops(turns[0][:count], depth + 1)
            turns = [turn for turn in (turns[0][count:], *turns[1:]) if turn]
        if len(turns) < (_FEWEST_ALIKE if all(len(turn) == 1 for turn in turns) else 2):
            found += [item for turn in turns for item in turn]
        else:
            groups: list[Item] = [_turn(at, turn, depth) for at, turn in enumerate(turns, 1)]
            name = groups[0].op.name if isinstance(groups[0], Call) else "loop"
            found.append(Group(name, "loop", groups, name, len(turns)))
        start = stop
    return found


def _preparation(first: list[Item], second: list[Item]) -> int:
    """How many items of the first turn only prepare the loop, to judge by the second."""
    own, body = list(map(_place, first)), set(map(_place, second))
    if 2 * len(body.intersection(own)) < len(body):
        return len(own)
    return max((at + 1 for at, place in enumerate(own) if place not in body), default=0)


def _turns(items: list[Item], places: list[Hashable]) -> list[list[Item]]:
    """Split a loop at the place that repeats least often, which belongs to the outermost loop."""
    visits: dict[Hashable, list[int]] = {}
    for at, place in enumerate(places):
        visits.setdefault(place, []).append(at)
    repeated = [seen for seen in visits.values() if len(seen) > 1]
    if not repeated:
        return [items]
    # A short burst, such as slicing the input up front, marks no turn of the loop.
    widest = max(seen[-1] - seen[0] for seen in repeated)
    repeated = [seen for seen in repeated if 4 * (seen[-1] - seen[0]) >= widest]
    fewest = min(map(len, repeated))
    markers = [seen for seen in repeated if len(seen) == fewest]
    closing = max(markers, key=lambda seen: seen[-1])
    cuts = [at + 1 for at in closing[:-1]] if closing[-1] == len(items) - 1 else markers[0][1:]
    return [items[a:b] for a, b in itertools.pairwise([0, *cuts, len(items)])]


def _turn(number: int, items: list[Item], depth: int) -> Item:
    if len(items) == 1:
        return items[0]
    inner = find_structure(items, depth + 1) if len(items) > _MOST_CHILDREN else items
    if len(inner) == 1 and isinstance(inner[0], Group):
        inner = inner[0].children
    return Group(f"iteration {number}", "turn", inner)


def _function(item: Item) -> str:
    site = last_call(item).site
    return "" if site is None else site.qualified_name.partition(".<locals>.<")[0]


def _functions(items: list[Item]) -> list[Item]:
    """Group each visit to a function other than the one that the items end in."""
    home = _function(items[-1])
    found: list[Item] = []
    for function, visit in itertools.groupby(items, _function):
        run = list(visit)
        name = function.rpartition("<locals>.")[2]
        if function == home or name.startswith("<") or len(run) < _SMALLEST_FUNCTION:
            found += run
        else:
            found.append(Group(f"{name}()", "function", run))
    return found
