"""Cutting a long row of items into a few stretches, each named for what is in it."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Mapping, Sequence

from adept.records.passes import Pass
from adept.records.phrases import shorten
from adept.records.sources import source_of
from adept.records.tables import Call, Value
from adept.viz.scene.groups import Group, Item, first_call, is_leaves, last_call

_USUAL_LENGTH = 7
_WITHIN_A_LINE = 3  # a cut there is as bad as one that so many more values cross
_NAME_WIDTH = 14  # of each end of "conv1 … relu"
_NUMBERED = re.compile(r"(.*?)(\d+)(\]?)")
_TURNS = re.compile(r"iteration (\d+)–iteration (\d+)")


class Stretches:
    def __init__(
        self, record: Pass, position: Mapping[Call, int], names: Mapping[Call, str]
    ) -> None:
        """`names` has the modules and turns that ran a single op, and so have no group."""
        self._record, self._position, self._own_names = record, position, names
        self._leaf_numbers: dict[Value, int] = {}

    def of(self, items: list[Item], most: int) -> list[Item]:
        """At most `most` items in place of three or more: leaves, or else calls and groups."""
        are_leaves = is_leaves(items[0])
        for number, leaf in enumerate(_leaves_in(items) if are_leaves else (), 1):
            self._leaf_numbers.setdefault(leaf, number)
        if are_leaves or self._range_name(items):
            cuts = list(range(0, len(items), _round_length(len(items), most)))[1:]
        else:
            cuts = self._narrow_places(items, most)
        parts = [items[a:b] for a, b in itertools.pairwise([0, *cuts, len(items)])]
        names = self._names([part for part in parts if len(part) > 1])[::-1]
        return [
            Group(names.pop(), "leaves" if are_leaves else "stretch", part) if part[1:] else part[0]
            for part in parts
        ]

    def _narrow_places(self, items: list[Item], most: int) -> list[int]:
        """Cuts near even distances. What holds much of the work keeps a card of its own."""
        starts = [self._position[first_call(item)] for item in items]
        starts.append(self._position[last_call(items[-1])] + 1)
        sizes = [stop - start for start, stop in itertools.pairwise(starts)]
        largest = max(range(len(items)), key=sizes.__getitem__)
        fixed = {0, len(items)}
        if 2 * sizes[largest] > sum(sizes) and most > 2 and len(items) > 3:
            fixed |= {largest, largest + 1}
        costs = self._costs(items, starts)
        spare, cuts = most - len(fixed) + 1, set(fixed)
        for start, stop in itertools.pairwise(sorted(fixed)):
            wanted = max(math.ceil((stop - start) / _USUAL_LENGTH), 2 if len(fixed) == 2 else 1)
            count = min(wanted, 1 + spare * (stop - start) // len(items))
            length = (stop - start) / count
            for ideal in (start + length * at for at in range(1, count)):
                near = range(round(ideal - length / 3), round(ideal + length / 3) + 1)
                cuts.add(min(near, key=lambda at: costs[at] + abs(at - ideal) / length))
        return sorted(cuts)[1:-1]

    def _costs(self, items: list[Item], starts: list[int]) -> list[int]:
        """How bad a cut before each item is."""
        made: dict[Value, int] = {}
        last_used: dict[Value, int] = {}
        for at, (start, stop) in enumerate(itertools.pairwise(starts)):
            for call in self._record.calls[start:stop]:
                for value in call.inputs:
                    if type(value) is Value and value in made:
                        last_used[value] = at
                for value in call.outputs:
                    made[value] = at
        changes = [0] * (len(items) + 1)
        for value, at in last_used.items():
            changes[made[value] + 1] += 1
            changes[at + 1] -= 1
        costs = list(itertools.accumulate(changes))
        for at, (before, after) in enumerate(itertools.pairwise(items), 1):
            if isinstance(before, Call) and isinstance(after, Call):
                costs[at] += _WITHIN_A_LINE * (_line(before) == _line(after))
        return costs

    def _names(self, parts: list[list[Item]]) -> list[str]:
        """The best kind of name that tells each part from the others."""
        for naming in (lambda x: self._range_name(x) or _lines(x) or self._ends(x), self._ends):
            names = list(map(naming, parts))
            if len(set(names)) == len(names):
                return names
        return list(map(self._numbers, parts))

    def _range_name(self, items: Sequence[Item]) -> str | None:
        """Such as "iterations 1–10", "blocks.0–9" or "xs[0–9]", if the items count upwards."""
        found: list[re.Match[str]] = []
        first, last = self._name(items[0]), self._name(items[-1])
        if (ends := _TURNS.fullmatch(f"{first}–{last}")) and int(ends[1]) < int(ends[2]):
            guess = "~" * getattr(items[0], "title", "").startswith("iteration ~")
            return f"iterations {guess}{ends[1]}–{ends[2]}"
        for name in map(self._name, items):
            match = _NUMBERED.fullmatch(name)
            if match is None or (found and match.group(1, 3) != found[0].group(1, 3)):
                return None
            found.append(match)
        if any(int(a[2]) >= int(b[2]) for a, b in itertools.pairwise(found)):
            return None
        stem = found[0][1] or "layers "
        return f"{stem}{found[0][2]}–{found[-1][2]}{found[0][3]}"

    def _ends(self, items: Sequence[Item]) -> str:
        first, last = items[0], items[-1]
        while isinstance(first, Group) and first.is_stretch:
            first = first.children[0]
        while isinstance(last, Group) and last.is_stretch:
            last = next(x for x in reversed(last.children) if is_leaves(x) == is_leaves(last))
        if first is not items[0] and (name := self._range_name([first, last])):
            return name
        names = [shorten(self._short_name(each), _NAME_WIDTH) for each in (first, last)]
        return " … ".join(names) if len(set(names)) > 1 else _lines(items) or self._numbers(items)

    def _numbers(self, items: Sequence[Item]) -> str:
        if is_leaves(items[0]):
            leaves = _leaves_in(items)
            return f"leaves {self._leaf_numbers[leaves[0]]}–{self._leaf_numbers[leaves[-1]]}"
        first, last = self._position[first_call(items[0])], self._position[last_call(items[-1])]
        return f"ops {first + 1}–{last + 1}"

    def _name(self, item: Item) -> str:
        if isinstance(item, Group):
            return item.name
        if isinstance(item, Value):
            return self._record.title(item)
        return self._own_names.get(item, "")

    def _short_name(self, item: Item) -> str:
        if isinstance(item, Call) or (isinstance(item, Group) and item.kind == "loop"):
            call = last_call(item)
            name = self._record.title(call.outputs[0])
            return name if len(name) <= _NAME_WIDTH else call.op.name
        if isinstance(item, Group) and item.kind == "module":
            if item.name.isdigit():
                return f"{item.detail} {item.name}"
            return re.sub(r".*\.(?=\D)", "", item.name)  # the breadcrumb has the rest
        return self._name(item)


def _round_length(count: int, most: int) -> int:
    lengths = (n * 10**exponent for exponent in itertools.count() for n in (1, 2, 5))
    least = max(count / most, min(5, count / 2), 2)
    length = next(length for length in lengths if length >= least)
    return length if length < count - 1 else math.ceil(count / 2)


def _lines(items: Sequence[Item]) -> str | None:
    """Such as "lines 12–15", for ops that one function ran from top to bottom."""
    if not all(isinstance(item, Call) and item.site and item.site.source.text for item in items):
        return None
    bodies, lines = zip(*(_line(first_call(item)) for item in items))
    if len(set(bodies)) > 1 or lines[0] > lines[-1]:
        return None
    return f"lines {min(lines)}–{max(lines)}" if min(lines) < max(lines) else f"line {lines[0]}"


def _line(call: Call) -> tuple[int, int]:
    return call.site.body if call.site else -1, source_of(call.site).line


def _leaves_in(items: Sequence[Item]) -> list[Value]:
    nested = (item.leaves() if isinstance(item, Group) else [item] for item in items)
    return [leaf for leaves in nested for leaf in leaves if isinstance(leaf, Value)]
