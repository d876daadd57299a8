"""The tree of groups into which a graph can fold: scopes, modules, loops and functions."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.tables import Call, Value
from adept.viz.scene.groups import Group, Item, first_call, is_leaves
from adept.viz.scene.loops import Loops
from adept.viz.scene.patterns import fold_functions, fold_pieces, merge_like_modules, tell_apart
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


class Use(NamedTuple):
    """One value going into one call."""

    value: Value
    call: Call
    position: int


def is_lesson(record: Pass, ops: int) -> bool:
    """Whether with so many ops it is a small graph of plain tensors, each worth a card."""
    leaves = len(record.values) - len(record.makers)
    return ops + leaves <= FLAT_LIMIT and not any(v.is_member for v in record.values if v.tensor)


class Outline:
    """Every group is an unbroken stretch of time, so folding never makes a cycle."""

    def __init__(self, record: Pass) -> None:
        self._record = record
        self.calls = record.calls
        self._chains = _chains({call.scope for call in self.calls})
        self.position = record.positions
        self._names: dict[Call, str] = {}  # of the modules and turns that are a single op
        self._loops = Loops(self.calls, self._names)
        self._stretches = Stretches(record, self.position, self._names)
        self.root = Group("", "root", self._by_pass())
        makers = record.makers
        leaves = [value for value in record.values if value not in makers]
        large = len(self.calls) + len(leaves) > FLAT_LIMIT
        declared = list(self.root.walk())
        for group in declared:
            group.children = merge_like_modules(group)
        for group in declared:
            if (large and _is_crowded(group)) or _has_namesakes(group):
                group.children = self._loops.fold(group.children)
        groups = []
        for group in self.root.walk():
            groups.append(group)
            if large and len(group.children) > _CROWDED:
                self._make_room(group)
        self.parents: dict[Item, Group] = {}
        self._uses: dict[Value, list[int]] = {leaf: [] for leaf in leaves}
        self._inputs: set[Value] = set()
        self._from_outside: dict[tuple[int, int], list[Use]] = {}
        self._settle(self.root, 0)
        self._place_leaves()
        if len(leaves) > FLAT_LIMIT:  # so many may have got groups of their own
            groups = list(self.root.walk())
        self.groups: list[Group] = []
        self._paths: dict[str, int] = {}  # how many groups have asked for each
        self._register(groups)

    def divide(self, group: Group) -> bool:
        """Regroup a group's children into clearly fewer, if that can be done."""
        before = group.children
        work = [child for child in before if not is_leaves(child)]
        leaves = before[len(work) :]
        if len(work) > 2 and (len(work) > _FEW or len(work) >= len(leaves)):
            work = self._fewer(group, work)
        old = set(group.walk())
        group.children = work
        self._settle(group, group.start)
        # Inputs stay in sight for as long as there are other ways to make room.
        is_last_resort = len(work) + len(leaves) == len(before)
        leaves = self._hand_down(leaves, work, is_last_resort or len(leaves) > _FEW)
        if len(leaves) > _FEW or (len(leaves) > 2 and len(work) + len(leaves) == len(before)):
            leaves = self._stretches.of(leaves, min(len(leaves) // 2 + 1, 2 if work else _FEW))
        group.children = work + leaves
        self._settle(group, group.start)
        self._register([each for each in group.walk() if each not in old])
        return len(group.children) < len(before)

    def _fewer(self, group: Group, work: list[Item]) -> list[Item]:
        found = self._loops.fold(work)
        if len(found) == 1 and isinstance(found[0], Group):
            found = found[0].children  # a canvas of one card would show nothing
        elif group.kind != "loop" and not group.is_stretch:
            found = fold_functions(fold_pieces(found))
        if 4 * len(found) <= 3 * len(work):
            return found
        return self._stretches.of(found, max(min(len(found) // 2, _FEW), 2))

    def _make_room(self, group: Group) -> None:
        if _is_crowded(group) and group.kind != "loop" and not group.repeats:
            group.children = fold_functions(fold_pieces(group.children))
        if _is_crowded(group):
            self._cut_up(group)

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
        """Give new groups, which come outer before inner, their numbers, labels and paths."""
        siblings: dict[Group | None, list[Group]] = defaultdict(list)
        for number, group in enumerate(groups, len(self.groups)):
            group.number = number
            siblings[self.parents.get(group)].append(group)
            if group.kind in _DECLARED:
                group.path = self._unused(group.title or group.name)
        self.groups += groups
        prefixes: dict[Group | None, str] = {}
        for parent, children in siblings.items():
            if parent and children[0].kind != "turn":  # those have their numbers
                tell_apart([x for x in parent.children if isinstance(x, Group)])
            prefix = prefixes[parent] = self._prefix(parent, prefixes)
            for group in children:
                if group.kind not in _DECLARED:
                    group.path = self._unused(prefix + group.name)

    def _prefix(self, group: Group | None, known: dict[Group | None, str]) -> str:
        """What the paths in a group start with."""
        while group and group not in known and _is_transparent(group):
            group = self.parents[group]
        return known.get(group, f"{group.path}/" if group and group.path else "")

    def _unused(self, path: str) -> str:
        unused = path
        while unused in self._paths:
            self._paths[path] += 1
            unused = f"{path} ({self._paths[path]})"
        self._paths[unused] = 1
        return unused

    def uses_from_outside(self, group: Group) -> list[Use]:
        """What its calls take that none of them made; and any parameter or buffer that one did."""
        extent = group.start, group.stop
        if extent not in self._from_outside:
            calls = self.calls[group.start : group.stop]
            made = {x for call in calls for x in call.outputs if not (x.tensor and x.is_member)}
            self._from_outside[extent] = [
                Use(value, call, position)
                for call in calls
                for position, value in enumerate(call.inputs)
                if type(value) is Value and value not in made
            ]
        return self._from_outside[extent]

    def ancestors(self, item: Item) -> Iterator[Group]:
        while item in self.parents:
            item = self.parents[item]
            yield item

    def _by_pass(self) -> list[Item]:
        """The ops of a derivative carry the scopes of the forward pass, but are no part of it."""
        titles, items = self._record.pass_titles, []
        if not titles:
            return self._by_scope(list(self.calls), 0)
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
        chains = self._chains
        if len(chains) == 1 and not chains[calls[0].scope].length:
            return list(calls)

        def scope_at_depth(call: Call) -> Scope | None:
            chain = chains[call.scope].outermost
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
                self._names.setdefault(first_call(children[0]), scope.label.title)
            else:
                place, path = scope.label, scope.label.title
                name = (
                    scope.path.removesuffix(place.path) + path if place.path else path or place.kind
                )
                items.append(
                    Group(name, "module", children, place.kind, is_whole_model=not place.path)
                )
        return items

    def _settle(self, group: Group, start: int) -> None:
        """Work out the parents, depths, spans and counts in a group whose first call is known."""
        parents, stop, cards = self.parents, start, 0
        for child in group.children:
            parents[child] = group
            if type(child) is Group:
                child.depth = group.depth + 1
                self._settle(child, stop)
                stop, cards = stop + child.stop - child.start, cards + child.cards
            else:
                stop, cards = stop + (type(child) is Call), cards + 1
        group.cards = cards
        if group.kind != "leaves":
            group.start, group.stop = start, stop

    def _place_leaves(self) -> None:
        """A leaf goes in the smallest group with all its uses, and a parameter with its first.

        A model's inputs stay outside.
        """
        uses = self._uses
        for at, call in enumerate(self.calls):
            for operand in call.inputs:
                if operand in uses:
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
                # The few that go elsewhere than the rest, such as to one `cat`, keep their cards.
                alone = [x for x in own if self._has_few_fellows(x)]
                alone = alone if len(alone) <= 3 else []
                folded.children = [each for each in own if each not in alone]
                self._cut_up(folded)
                folded.children += alone
            group.children += folded.children
            folded.depth = group.depth
            self._settle(folded, 0)
            self.parents.update(dict.fromkeys(folded.children, group))
            for each in (group, *self.ancestors(group)):
                each.cards += len(own)

    def _has_few_fellows(self, leaf: Item) -> bool:
        places = self._uses[leaf] if isinstance(leaf, Value) else []
        return bool(places) and len(self.calls[places[0]].inputs) <= _FEW

    def _home(self, leaf: Value) -> Group:
        places = self._uses[leaf]
        last = places[0] if leaf.is_member else places[-1]
        return next(each for each in self.ancestors(self.calls[places[0]]) if each.stop > last)

    @functools.cached_property
    def _outer_bodies(self) -> set[int]:
        """The functions that ran ops outside all modules."""
        return {call.site.body for call in self.calls if call.site and call.scope.parent is None}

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
            # The ops of adept's own modules have the site of the code that called them.
            in_user = user.site is not None and site.body == user.site.body
            in_user = in_user and not (user.scope.parent and site.body in self._outer_bodies)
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


def _is_crowded(group: Group) -> bool:
    is_stack = group.repeats and group.kind in ("module", "run")
    return len(group.children) > (_LONGEST_RUN if is_stack else _CROWDED)


def _is_transparent(group: Group) -> bool:
    """Whether the paths in it leave it out. Those in a second loop need it to differ."""
    return group.is_stretch or (group.kind == "loop" and group.path.endswith(group.name))


def _has_namesakes(group: Group) -> bool:
    """Whether a module or a scope comes several times, as it does in a loop."""
    names = [child.name for child in group.children if isinstance(child, Group)]
    return len(set(names)) < len(names)


def _has_parameters(item: Item) -> bool:
    return not isinstance(item, Call) or any(getattr(x, "is_member", False) for x in item.inputs)
