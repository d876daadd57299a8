"""Grouping calls by the turns of the loops that they ran in."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

from adept.records.loops import Loop, Turn
from adept.records.tables import Call
from adept.viz.scene.groups import Group, Item, first_call, last_call

_FEWEST_OPS = 3  # in a loop of one op a turn
_DEEPEST = 12  # a recursive function's loops may nest without end

_Nesting: TypeAlias = tuple[Turn, ...]  # outermost first


class Loops:
    def __init__(self, calls: Sequence[Call], names: dict[Call, str]) -> None:
        """An op that is a whole turn gets no group, but an entry in `names`."""
        self._names = names
        self._nestings = _nestings(calls)
        self._deepest = max(map(len, self._nestings.values()))
        self._done: set[Loop] = set()  # folded already, or cut across by another group

    def fold(self, items: list[Item]) -> list[Item]:
        """The items, with each loop that has several turns among them as one."""
        nestings = self._nestings
        around = {x: nestings[x.turn] if isinstance(x, Call) else self._around(x) for x in items}
        return self._fold(items, around, 0)

    def _around(self, item: Item) -> _Nesting:
        first, last = self._nestings[first_call(item).turn], self._nestings[last_call(item).turn]
        depth = sum(a == b for a, b in zip(first, last))
        self._done.update(each[depth][0] for each in (first, last) if depth < len(each))
        return first[:depth]

    def _fold(self, items: list[Item], around: dict[Item, _Nesting], depth: int) -> list[Item]:
        turns = [x[depth] if depth < len(x) else None for x in map(around.__getitem__, items)]
        stops = {turn[0]: stop for stop, turn in enumerate(turns, 1) if turn}
        found: list[Item] = []
        start = 0
        while start < len(items):
            turn = turns[start]
            if turn is None:
                found.append(items[start])
                start += 1
                continue
            loop = turn[0]
            parts, stop = _by_turn(items, turns, start, stops[loop])
            if loop in self._done or len(parts) == 1 or _name_themselves(list(parts.values())):
                found += self._fold(items[start:stop], around, depth + 1)
            else:
                found.append(self._group(loop, parts, around, depth))
            start = stop
        return found

    def _group(
        self, loop: Loop, parts: dict[int, list[Item]], around: dict[Item, _Nesting], depth: int
    ) -> Group:
        self._done.add(loop)
        name, children = "loop", []
        if all(len(part) == 1 and isinstance(part[0], Call) for part in parts.values()):
            ops = {number: first_call(part[0]) for number, part in parts.items()}
            self._names.update({call: f"iteration {number}" for number, call in ops.items()})
            kinds = {call.op.name for call in ops.values()}
            name, children = kinds.pop() if len(kinds) == 1 else name, list[Item](ops.values())
        else:
            nestings = map(around.__getitem__, itertools.chain(*parts.values()))
            is_nested = self._deepest > depth + 1 and max(map(len, nestings)) > depth + 1
            for number, part in parts.items():
                inner = self._fold(part, around, depth + 1) if is_nested else part
                title = f"iteration ~{number}" if loop.is_guess else ""
                children.append(Group(f"iteration {number}", "turn", inner, title=title))
        rest = " (guess)" if loop.is_guess else f" of {loop.turns}" * (loop.turns > len(parts))
        title = f"{name} ×{len(parts)}{rest}"
        return Group(name, "loop", children, loop.header, len(parts), title=title, line=loop.line)


def _by_turn(
    items: list[Item], turns: list[Turn | None], start: int, stop: int
) -> tuple[dict[int, list[Item]], int]:
    """A loop's items by turn, and where they end. What uses a generator's item joins its turn."""
    first = turns[start]
    assert first is not None
    loop, number = first
    part: list[Item] = []
    parts, users = {number: part}, set()
    for item, turn in zip(items[start:stop], turns[start:stop]):
        if turn is None or turn[0] is not loop:
            users.add(last_call(item).site)
        elif turn[1] > number:
            number = turn[1]
            part = parts[number] = []
        part.append(item)
    while stop < len(items) and (site := last_call(items[stop]).site) in users:
        users.remove(site)
        part.append(items[stop])
        stop += 1
    return parts, stop


def _name_themselves(parts: list[list[Item]]) -> bool:
    """Whether "iteration 2" would add nothing, as where each turn is another layer of a list."""
    if any(len(part) > 1 for part in parts):
        return False
    names = [part[0].name for part in parts if isinstance(part[0], Group)]
    return len(set(names)) == len(names) if names else len(parts) < _FEWEST_OPS


def _nestings(calls: Sequence[Call]) -> dict[Turn | None, _Nesting]:
    """For each turn, itself and those around it. A loop with ops in just one turn is left out."""
    turns: dict[Turn, None] = {}  # outer before inner
    for turn, _ in itertools.groupby([call.turn for call in calls]):
        unseen = []
        while turn is not None and turn not in turns:
            unseen.append(turn)
            turn = turn[0].within
        while unseen:
            turns[unseen.pop()] = None
    counts = Counter([turn[0] for turn in turns])
    nestings: dict[Turn | None, _Nesting] = {None: ()}
    for turn in turns:
        outer = nestings[turn[0].within]
        nestings[turn] = (*outer, turn) if counts[turn[0]] > 1 and len(outer) < _DEEPEST else outer
    return nestings
