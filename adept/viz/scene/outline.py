"""The tree of groups into which a graph can fold: scopes, modules, loops and functions."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.tables import Call, Value
from adept.viz.scene.groups import Group, Item, first_call, is_leaves, last_call
from adept.viz.scene.patterns import find_structure, merge_like_modules
from adept.viz.scene.stretches import Stretches

# Up to this many cards are shown as they are, unless the user's own scopes say how to fold.
FLAT_LIMIT = 60
_CROWDED = 24
_LONGEST_RUN = 64  # of like modules
_MOST_INPUTS = 10
_FEW = 6  # items that fit on any screen
_MOST_STRETCHES = 10  # in a group that no canvas has asked to divide
_DEEPEST_GROUP = 50  # scopes and modules inside so many others fold as plain code does
_DEEPEST_SCOPE = 2000
_DECLARED = ("root", "scope", "module", "run")  # their names are whole paths
_TRANSPARENT = ("stretch", "leaves", "loop")  # they are no part of the paths in them


class Outline:
    """Every group is an unbroken stretch of time, so folding never makes a cycle."""

    def __init__(self, record: Pass) -> None:
        self._record = record
        self.calls = record.calls
        self._chains = _chains(call.scope for call in self.calls)
        self.position = {call: at for at, call in enumerate(self.calls)}
        self._layers: dict[Call, str] = {}
        self._stretches = Stretches(record, self.position, self._layers)
        self.root = Group("", "root", self._by_pass())
        leaves = [value for value in record.values if value not in record.makers]
        large = len(self.calls) + len(leaves) > FLAT_LIMIT
        for group in list(self.root.walk()):
            group.children = merge_like_modules(group)
        for group in list(self.root.walk()):
            if large and len(group.children) > (_LONGEST_RUN if group.repeats else _CROWDED):
                group.children = find_structure(group.children)
        for group in self.root.walk() if large else ():
            if len(group.children) > (
                _LONGEST_RUN if group.repeats and group.kind != "loop" else _CROWDED
            ):
                self._cut_up(group)
        self.parents: dict[Item, Group] = {}
        self._uses: dict[Value, list[int]] = {leaf: [] for leaf in leaves}
        self._inputs: set[Value] = set()
        self._settle(self.root)
        self._place_leaves()
        self.groups: list[Group] = []
        self._paths: Counter[str] = Counter()
        self._register(list(self.root.walk()))

    def divide(self, group: Group) -> bool:
        """Regroup a group's children into clearly fewer, if that can be done."""
        before = group.children
        work = [child for child in before if not is_leaves(child)]
        leaves = before[len(work) :]
        if len(work) > 2 and (len(work) > _FEW or len(work) >= len(leaves)):
            work = self._fewer(work)
        old = set(group.walk())
        group.children = work
        self._settle(group)
        # Inputs stay in sight for as long as there are other ways to make room.
        is_last_resort = len(work) + len(leaves) == len(before)
        leaves = self._hand_down(leaves, work, is_last_resort or len(leaves) > _FEW)
        if len(leaves) > _FEW or (len(leaves) > 2 and len(work) + len(leaves) == len(before)):
            leaves = self._stretches.of(leaves, min(len(leaves) // 2 + 1, 2 if work else _FEW))
        group.children = work + leaves
        self._adopt(group, leaves)
        self._register([each for each in group.walk() if each not in old])
        self._count_cards(list(group.walk()))
        return len(group.children) < len(before)

    def _fewer(self, work: list[Item]) -> list[Item]:
        found = find_structure(work)
        if len(found) == 1 and isinstance(found[0], Group):
            found = found[0].children
        if 4 * len(found) <= 3 * len(work):
            return found
        return self._stretches.of(work, max(min(len(work) // 2, _FEW), 2))

    def _hand_down(self, leaves: list[Item], work: list[Item], inputs_too: bool) -> list[Item]:
        """Move each leaf that only one of the groups in `work` uses into it. Return the others."""
        kept: list[Item] = []
        for leaf in leaves:
            home = None
            if isinstance(leaf, Value) and work and (inputs_too or leaf not in self._inputs):
                home = self._home(leaf) if self._uses[leaf] else None
            if home and home.depth > self.parents[work[0]].depth:
                home.children.append(leaf)
                self.parents[leaf] = home
            else:
                kept.append(leaf)
        return kept

    def _cut_up(self, group: Group) -> None:
        """Stretches in stretches, until none is crowded."""
        group.children = self._stretches.of(group.children, _MOST_STRETCHES)
        for child in group.children:
            if isinstance(child, Group) and child.is_stretch and len(child.children) > _CROWDED:
                self._cut_up(child)

    def _register(self, groups: list[Group]) -> None:
        """Give new groups, which come outer before inner, their numbers and paths."""
        for group in groups:
            group.number = len(self.groups)
            self.groups.append(group)
        for group in sorted(groups, key=lambda group: group.kind not in _DECLARED):
            path = group.name
            if group.kind not in _DECLARED:
                around = (x for x in self.ancestors(group) if x.kind not in _TRANSPARENT)
                path = f"{next(around).path}/{path}".removeprefix("/")
            group.path = path
            while self._paths[group.path]:
                self._paths[path] += 1
                group.path = f"{path} ({self._paths[path]})"
            self._paths[group.path] += 1
        self._count_cards(groups)

    def _count_cards(self, groups: list[Group]) -> None:
        for group in reversed(groups):
            group.cards = sum(c.cards if isinstance(c, Group) else 1 for c in group.children)

    def ancestors(self, item: Item) -> Iterator[Group]:
        while item in self.parents:
            item = self.parents[item]
            yield item

    def _by_pass(self) -> list[Item]:
        """The ops of a derivative carry the scopes of the forward pass, but are no part of it."""
        titles, items = self._record.pass_titles, []
        for (title, _), run in itertools.groupby(
            self.calls, lambda c: (titles.get(c), c in titles and c.site)
        ):
            calls = list(run)
            if title is None or len(calls) == len(self.calls):
                items += self._by_scope(calls, 0)
            else:
                items.append(Group(title, "function", list(calls)))
        return items

    def _by_scope(self, calls: list[Call], depth: int) -> list[Item]:
        def scope_at_depth(call: Call) -> Scope | None:
            chain = self._chains[call.scope].outermost
            return chain[depth] if depth < len(chain) else None

        items: list[Item] = []
        for scope, run in itertools.groupby(calls, scope_at_depth):
            if scope is None:
                items += run
                continue
            children = self._by_scope(list(run), depth + 1)
            if isinstance(scope.label, str):
                items.append(Group(scope.path, "scope", children))
            elif len(children) == 1 and not _has_parameters(children[0]):
                items += children
                self._layers.setdefault(first_call(children[0]), scope.label.title)
            else:
                place, path = scope.label, scope.label.title
                name = (
                    scope.path.removesuffix(place.path) + path if place.path else path or place.kind
                )
                items.append(
                    Group(name, "module", children, place.kind, is_whole_model=not place.path)
                )
        return items

    def _settle(self, group: Group) -> None:
        self._adopt(group, group.children)
        if group.children and group.kind != "leaves":
            group.start = self.position[first_call(group)]
            group.stop = self.position[last_call(group)] + 1

    def _adopt(self, group: Group, children: list[Item]) -> None:
        for child in children:
            self.parents[child] = group
            if isinstance(child, Group):
                child.depth = group.depth + 1
                self._settle(child)

    def _place_leaves(self) -> None:
        """A leaf goes in the smallest group with all its uses, and a parameter with its first.

        A model's inputs stay outside.
        """
        uses = self._uses
        for at, call in enumerate(self.calls):
            for operand in call.inputs:
                if isinstance(operand, Value) and operand in uses:
                    uses[operand].append(at)
        loose = [leaf for leaf, places in uses.items() if places and self._is_input(leaf, places)]
        constants = [leaf for leaf in loose if not leaf.requires_grad]
        self._inputs.update(next((x for x in (loose, constants) if len(x) <= _MOST_INPUTS), ()))
        homes: dict[Group, list[Item]] = {}
        for leaf, places in uses.items():
            group = self._home(leaf) if places and leaf not in self._inputs else self.root
            homes.setdefault(group, []).append(leaf)
        for group, own in homes.items():
            folded = Group("", "leaves", own)
            if len(own) > FLAT_LIMIT:
                self._cut_up(folded)
            group.children += folded.children
            self._adopt(group, folded.children)

    def _home(self, leaf: Value) -> Group:
        places = self._uses[leaf]
        last = places[0] if leaf.is_member else places[-1]
        return next(each for each in self.ancestors(self.calls[places[0]]) if each.stop > last)

    def _is_input(self, leaf: Value, places: list[int]) -> bool:
        """Whether a leaf comes from outside the modules, rather than being made in one."""
        if leaf.is_member:
            return False
        if leaf.earlier is not None:
            return not leaf.earlier.is_in_scope
        user = self.calls[places[0]]
        site = leaf.tensor.site if leaf.tensor else None
        if site is None:  # adept made it: a batch from a loader, or an op's own mask
            in_user = places[0] > 0 or user.inputs[0] is not leaf
        else:
            in_user = user.site is not None and site.body == user.site.body
        return not (in_user and isinstance(user.scope.label, Place))


class _Chain(NamedTuple):
    """A scope and those around it."""

    length: int
    outermost: tuple[Scope, ...]  # those that become groups


def _chains(scopes: Iterable[Scope]) -> dict[Scope, _Chain]:
    chains: dict[Scope, _Chain] = {}
    for scope in scopes:
        unseen = []
        while scope not in chains and scope.parent is not None:
            unseen.append(scope)
            scope = scope.parent
        length, outermost = chains.setdefault(scope, _Chain(0, ()))
        if length + len(unseen) > _DEEPEST_SCOPE:
            raise ValueError(
                f"Scopes and modules are nested more than {_DEEPEST_SCOPE:,} deep here, which the "
                "viewer cannot show. Leave each scope before entering the next."
            )
        for each in reversed(unseen):
            length, outermost = length + 1, (*outermost, each)[:_DEEPEST_GROUP]
            chains[each] = _Chain(length, outermost)
    return chains


def _has_parameters(item: Item) -> bool:
    return not isinstance(item, Call) or any(getattr(x, "is_member", False) for x in item.inputs)
