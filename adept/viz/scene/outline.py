"""The tree of groups into which a graph can fold: scopes, modules, loops and functions."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.tables import Call, Value
from adept.viz.scene.groups import Group, Item
from adept.viz.scene.patterns import find_structure, fold_leaves, merge_like_modules

# Up to this many cards are shown as they are, unless the user's own scopes say how to fold.
FLAT_LIMIT = 60
_CROWDED = 24
_LONGEST_RUN = 64  # of like modules
_MOST_INPUTS = 10
_DEEPEST_GROUP = 50  # scopes and modules inside so many others fold as plain code does
_DEEPEST_SCOPE = 2000


class Outline:
    """Every group is an unbroken stretch of time, so folding never makes a cycle."""

    def __init__(self, record: Pass) -> None:
        self._record = record
        self.calls = record.calls
        self._chains = _chains(call.scope for call in self.calls)
        self.position = {call: at for at, call in enumerate(self.calls)}
        self.root = Group("", "root", self._by_pass())
        leaves = [value for value in record.values if value not in record.makers]
        large = len(self.calls) + len(leaves) > FLAT_LIMIT
        for group in list(self.root.walk()):
            group.children = merge_like_modules(group)
        for group in list(self.root.walk()):
            if large and len(group.children) > (_LONGEST_RUN if group.repeats else _CROWDED):
                group.children = find_structure(group.children)
        self.parents: dict[Item, Group] = {}
        self._settle(self.root)
        self._place_leaves(leaves)
        self.groups = list(self.root.walk())
        for number, group in reversed(list(enumerate(self.groups))):
            group.number = number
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
            group.start, group.stop = (
                self._span(group.children[0])[0],
                self._span(group.children[-1])[1],
            )

    def _adopt(self, group: Group, children: list[Item]) -> None:
        for child in children:
            self.parents[child] = group
            if isinstance(child, Group):
                child.depth = group.depth + 1
                self._settle(child)

    def _span(self, item: Item) -> tuple[int, int]:
        if isinstance(item, Group):
            return item.start, item.stop
        assert isinstance(item, Call)
        return self.position[item], self.position[item] + 1

    def _place_leaves(self, leaves: list[Value]) -> None:
        """A leaf goes in the smallest group with all its uses, and a parameter with its first.

        A model's inputs stay outside.
        """
        uses: dict[Value, list[int]] = {leaf: [] for leaf in leaves}
        for at, call in enumerate(self.calls):
            for operand in call.inputs:
                if isinstance(operand, Value) and operand in uses:
                    uses[operand].append(at)
        loose = [leaf for leaf, places in uses.items() if places and self._is_input(leaf, places)]
        constants = [leaf for leaf in loose if not leaf.requires_grad]
        inputs = next((set(each) for each in (loose, constants) if len(each) <= _MOST_INPUTS), ())
        homes: dict[Group, list[Item]] = {}
        for leaf, places in uses.items():
            group = self.root
            if places and leaf not in inputs:
                around = self.ancestors(self.calls[places[0]])
                last = places[0] if leaf.is_member else places[-1]
                group = next(each for each in around if each.stop > last)
            homes.setdefault(group, []).append(leaf)
        for group, own in homes.items():
            items = fold_leaves(own) if len(own) > FLAT_LIMIT else own
            group.children += items
            self._adopt(group, items)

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
