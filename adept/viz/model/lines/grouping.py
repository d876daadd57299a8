"""Which calls take one step together."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

from adept.records.loops import Turn
from adept.records.ops import Role
from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.tables import Call, Value
from adept.viz.scene import folding
from adept.viz.scene.groups import Group
from adept.viz.scene.outline import Outline


class Block(NamedTuple):
    """A scope, a module's call or a folded card, which is one step however many lines it has."""

    identity: Hashable
    name: str


def innermost_scopes(record: Pass) -> dict[Call, Block]:
    """Those with no other inside. A whole model is followed line by line."""
    scopes = {call.scope for call in record.calls}
    outer: set[Scope] = set()
    for scope in scopes:
        while scope.parent is not None and scope.parent not in outer:
            scope = scope.parent
            outer.add(scope)
    blocks = {
        scope: Block(scope, scope.label.kind if isinstance(scope.label, Place) else scope.label)
        for scope in scopes - outer
        if (scope.label.path if isinstance(scope.label, Place) else scope.label)
    }
    return {call: blocks[call.scope] for call in record.calls if call.scope in blocks}


def folded_cards(record: Pass, depth: int) -> dict[Call, Block]:
    outline = Outline(record)
    return _cards(outline, folding.to_depth(outline, depth))


def folded_to_fit(record: Pass) -> dict[Call, Block]:
    """The modules, scopes and functions that a first view folds. Repeats stay to be entered."""
    outline = Outline(record)
    first = folding.first_views(outline)[0]
    repeats = (each for each in outline.groups if each.kind not in ("module", "scope", "function"))
    return _cards(outline, first.union(repeats))


def _cards(outline: Outline, opened: folding.Opened) -> dict[Call, Block]:
    return {
        call: Block(item, item.detail if item.kind == "module" else item.name)
        for item in folding.visible(outline.root, opened)
        if isinstance(item, Group) and not item.is_stretch
        for call in outline.calls[item.start : item.stop]
    }


def grouped(
    record: Pass, blocks: dict[Call, Block], wanted: Collection[Value]
) -> dict[Call, list[Call]]:
    """By its last call, each run of calls whose other results nothing else needs.

    So a line with two results that are used later takes two steps. `wanted` values keep a card.
    """
    users: dict[Value, list[Call]] = {}
    for call in record.calls:
        for value in call.tensors():
            users.setdefault(value, []).append(call)
    kept = {*wanted, *record.roots, *record.flow.changes}
    runs = dict(zip(record.calls, _runs_of_statements(record)))
    stepped, arrivals = record.flow.step_of, record.flow.arrivals

    def joins(call: Call, last: Call) -> bool:
        if stands_alone(record, call) or stands_alone(record, last):
            return False
        if any(value in kept or value.prior for value in call.outputs):
            return False
        has_gradient = any(value in arrivals for value in call.outputs)
        if (last not in stepped) if call in stepped else has_gradient:
            return False
        if call in blocks or last in blocks:
            return blocks.get(call) == blocks.get(last)
        return runs[call] is runs[last] or _is_in_comprehension(call, last)

    last_of: dict[Call, Call] = {}
    for call in reversed(record.calls):
        ends = {last_of[user] for value in call.outputs for user in users.get(value, ())}
        last_of[call] = end if len(ends) == 1 and joins(call, end := ends.pop()) else call
    groups: dict[Call, list[Call]] = {call: [] for call in record.calls if last_of[call] is call}
    for call in record.calls:
        groups[last_of[call]].append(call)
    return groups


def stands_alone(record: Pass, call: Call) -> bool:
    """Whether something would be hidden or lost if it were only a part of a step."""
    inputs = list(call.tensors())
    is_cut = any(x.requires_grad for x in inputs) and not any(x.requires_grad for x in call.outputs)
    return (
        is_cut
        or call.op.is_a(Role.CUSTOM, Role.TRANSFER)
        or (record.failure is not None and record.failure.call is call)
        or any(x.gradient_sums is not None for x in inputs)  # summaries do not add up anew
        or any(x.device != call.outputs[0].device for x in inputs)
    )


def _statement(call: Call) -> Hashable:
    if call.site is None:
        return call
    return call.site.statement or (call.site.body, call.site.source.line)


def _runs_of_statements(record: Pass) -> Iterator[object]:
    """For each call, a token that stands for that run of its statement.

    Where the invocation is unknown, it runs again when it comes back to a place that it has left.
    """
    running: dict[Hashable, dict[object, None]] = {}  # the sites so far
    for call in record.calls:
        key = _statement(call), call.scope, call.turn, call.invocation
        sites = running.setdefault(key, {})
        if call.site in sites and call.site is not next(reversed(sites)):
            sites = running[key] = {}
        sites[call.site] = None
        yield sites


def _is_in_comprehension(call: Call, last: Call) -> bool:
    """Whether it ran in a loop that is a part of the statement of `last`."""
    if _statement(call) != _statement(last) or call.scope is not last.scope:
        return False
    turn: Turn | None = call.turn
    while turn is not None:
        turn = turn[0].within
        if turn == last.turn:
            return True
    return False
