"""Finding groups that the user did not declare, from what repeats and where it was written."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable

from adept.records.tables import Call
from adept.viz.scene.groups import Group, Item, last_call

_FEWEST_ALIKE = 3
_FEWEST_PIECES = 7
_SMALLEST_FUNCTION = 3


def merge_like_modules(parent: Group) -> list[Item]:
    """The parent's children, with each run such as blocks.0 to blocks.47 as one group."""

    def likeness(item: Item) -> Hashable:
        if not isinstance(item, Group) or item.kind != "module":
            return None
        stem, _, last = item.name.rpartition(".")
        return (stem, item.detail, len(item.children)) if last.isdecimal() else None

    if Group not in map(type, parent.children):
        return parent.children
    merged: list[Item] = []
    for like, alike in itertools.groupby(parent.children, likeness):
        run = list(alike)
        modules = [each for each in run if isinstance(each, Group)] if like else []
        # The same layers again are the turns of a loop.
        if len(modules) < _FEWEST_ALIKE or len({each.name for each in modules}) < len(run):
            merged += run
        elif len(run) == len(parent.children) and _holds_directly(parent, modules[0]):
            parent.repeats = len(run)
            return run
        else:
            name = _stem(modules[0]) or modules[0].detail
            merged.append(Group(name, "run", run, detail=modules[0].detail, repeats=len(run)))
    _name_partial_runs([each for each in merged if isinstance(each, Group)])
    return merged


def _stem(module: Group) -> str:
    return module.name.rpartition(".")[0]


def _holds_directly(parent: Group, module: Group) -> bool:
    """Whether `module` is an item of `parent` itself, and not of a list in it."""
    stem = _stem(module)
    return parent.kind == "module" and (stem == parent.name or (parent.is_whole_model and not stem))


def _name_partial_runs(siblings: list[Group]) -> None:
    """ "blocks.3–5" for what is only some of the blocks."""
    lists = Counter(each.name if each.kind == "run" else _stem(each) for each in siblings)
    for run in siblings:
        if run.kind == "run" and lists[run.name] > 1:
            modules = [each for each in run.children if isinstance(each, Group)]
            numbers = [int(each.name.rpartition(".")[2]) for each in modules]
            if all(abs(b - a) == 1 for a, b in itertools.pairwise(numbers)):
                run.title = f"{'layers ' * (not _stem(modules[0]))}{modules[0].name}–{numbers[-1]}"
            else:
                run.title = f"{modules[0].name} … {modules[-1].name}"


def tell_apart(siblings: list[Group]) -> None:
    """Give groups that would read alike their line, or else a number."""
    counts = Counter(each.label for each in siblings)
    if len(counts) == len(siblings):
        return
    lines = Counter((each.label, each.line) for each in siblings)
    seen: Counter[str] = Counter()
    for group in siblings:
        label = group.label
        seen[label] += 1
        if counts[label] > 1 and group.line and lines[label, group.line] == 1:
            group.title = f"{label}, line {group.line}"
        elif seen[label] > 1:
            # Models that go by their class may be different ones.
            is_called = group.kind in ("module", "run", "function") and group.name != group.detail
            noun = "call " * is_called
            group.title = f"{label} ({noun}{seen[label]})"


def fold_pieces(items: list[Item]) -> list[Item]:
    """One group for the many like ops of one expression, such as the slices of an `unbind`."""
    found: list[Item] = []
    for _, alike in itertools.groupby(
        items, lambda x: (x.site, x.turn, x.op.name) if isinstance(x, Call) else None
    ):
        run = list(alike)
        if isinstance(run[0], Call) and _FEWEST_PIECES <= len(run) < len(items):
            found.append(Group(run[0].op.name, "function", run, repeats=len(run)))
        else:
            found += run
    return found


def _function(item: Item) -> str:
    site = last_call(item).site
    return "" if site is None else site.qualified_name.partition(".<locals>.<")[0]


def fold_functions(items: list[Item]) -> list[Item]:
    """Group each visit to a function other than the one that the items end in."""
    home = _function(items[-1])
    found: list[Item] = []
    for function, visit in itertools.groupby(items, _function):
        run = list(visit)
        name = function.rpartition("<locals>.")[2]
        # A module's last op is in its own `forward`, which says nothing of who called it.
        is_modules = name.endswith(".forward") and any(isinstance(each, Group) for each in run)
        if function == home or name[:1] in "<" or len(run) < _SMALLEST_FUNCTION or is_modules:
            found += run
        else:
            found += [Group(f"{name}()", "function", each) for each in _by_invocation(run)]
    return found


def _by_invocation(run: list[Item]) -> list[list[Item]]:
    """A list for each call. Calls that are tiny, or that run inside one another, stay together."""
    calls = [list(each) for _, each in itertools.groupby(run, lambda x: last_call(x).invocation)]
    are_apart = len({last_call(each[0]).invocation for each in calls}) == len(calls)
    return calls if are_apart and min(map(len, calls)) >= _SMALLEST_FUNCTION else [run]
