"""Ops that do the work of several, and can be opened into those parts again.

A composite op runs as one only while nobody follows it. A recorder gets its parts as they run, and
a pass that is looked at, recorded or differentiated opens its node first. So nothing that reads
calls meets one, and it needs no formula, second derivative or ONNX form of its own.
"""

from __future__ import annotations

import copy
import itertools
import operator
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array
from adept.backend.devices import Device
from adept.graph.node import Node, clock, made_after
from adept.graph.op import Op
from adept.graph.state import changed_state, unobserved
from adept.graph.values import Deferred, Value, fetch

if TYPE_CHECKING:
    from adept.graph.backward import BackwardPass
    from adept.tensors.tensor import Tensor

_MOST_PARTS = 24


class Composite(Op):
    """It saves all its inputs. They are listed in the order in which its parts send them gradients,
    so that a tensor which is given twice gets the same sum either way.
    """

    has_parts = True

    def decompose(self, *operands: Any) -> Any:
        """The same results, from ordinary ops on tensors. Each operand is used by one of them."""
        raise NotImplementedError

    def rounds_as_parts(self, device: Device) -> bool:
        """Whether its results and gradients have the very bits of its parts'. If not, see Whole."""
        return True

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(range(len(self.inputs) + len(self.outputs) + len(self.caches)))


def leave_room() -> None:
    """Call it before a composite op runs: its parts may later take the numbers before its own."""
    next(itertools.islice(clock, _MOST_PARTS, _MOST_PARTS), None)


class Whole:
    """The context of parts that round otherwise than their op, which has one result.

    Where a gradient leaves them, it gets the op's numbers. So looking changes no result.
    """

    def __init__(self, node: Node, parts: Sequence[Node]) -> None:
        self._node, self._last = node, parts[0].call
        for part in parts:
            part.context = self

    def settle(
        self, backward: BackwardPass, part: Node, upstream: Tensor, shares: Sequence[Any]
    ) -> Sequence[Any]:
        """What a part sends to its inputs, given that its own derivative says `shares`."""
        node, call = self._node, part.call
        if call is self._last:
            with unobserved():
                own = node.call.op.derive(node, [upstream], node.needs)
            if not backward.retain_graph:
                node.free()
            backward.scratch[self] = {call.outputs[0]: upstream}, list(zip(node.call.inputs, own))
        inside, leaving = backward.scratch.get(self, ({}, ()))
        if inside.pop(call.outputs[0], None) is not upstream:
            return shares  # a second derivative has added to it, and only the parts know that
        settled = list(shares)
        for at, (value, share) in enumerate(zip(call.inputs, shares)):
            receiver = part.receivers[at]
            if share is not None and type(receiver) is Node and receiver.context is self:
                inside[value] = share
            elif share is not None:
                first = next(n for n, (each, _) in enumerate(leaving) if each is value)
                settled[at] = share._frozen_copy()
                settled[at]._array = leaving.pop(first)[1]._frozen_array()
        return settled


class _Rebuilt(Deferred):
    """What a part saved, if its op saved nothing that stays in memory."""

    how = "recomputed"

    def __init__(self, array: Array) -> None:
        self._array = array

    def fetch(self) -> Array:
        return self._array

    def resident(self) -> list[tuple[Array, Device]]:
        return []


def parts_of(node: Node, like: Tensor) -> list[Node]:
    """Nodes as its parts would have made them, latest first. `node` itself stays as it is."""
    call, op, twin = node.call, node.call.op, copy.copy(node)
    assert isinstance(op, Composite) and node.saved is not None
    twin.saved = {at: fetch(held) for at, held in node.saved.items()}
    operands = [
        twin.restore_one(at, like, with_history=True) if type(x) is Value else x
        for at, x in enumerate(call.inputs)
    ]
    start = next(clock)
    with changed_state(
        grad_enabled=True, recorders=(), pack=None, intercept=None, scope=call.scope
    ):
        result = op.decompose(*operands)
    results = result if type(result) is tuple else (result,)
    parts = made_after(start, [each._node for each in results])

    own = {each._value: value for each, value in zip(results, call.results)}
    is_packed = any(isinstance(held, Deferred) for held in node.saved.values())
    for order, part in zip(itertools.count(call.order, -1), parts):
        inner, saved = part.call, part.saved or {}
        inner.inputs = [own.get(x, x) for x in inner.inputs]
        inner.outputs = [own.get(x, x) for x in inner.outputs]
        inner.site, inner.order = call.site, order
        inner.activation, inner.visit = call.activation, call.visit
        values = (*inner.inputs, *inner.outputs)
        for at, held in saved.items() if is_packed else ():
            if type(values[at]) is Value and not values[at].is_member:
                saved[at] = _Rebuilt(held)
    if not op.rounds_as_parts(call.outputs[0].device):
        Whole(twin, parts)
    return parts


def with_parts(
    plan: Sequence[Node], parts: dict[Node, list[Node]], roots: Collection[Value]
) -> list[Node]:
    """`plan`, with those of a node's parts in its place that a gradient can reach."""
    others = {node for node in plan if node not in parts}
    nodes = {*others, *itertools.chain.from_iterable(parts.values())}
    reached, opened = set(roots), []
    for node in sorted(nodes, key=operator.attrgetter("call.order"), reverse=True):
        if node in others or not reached.isdisjoint(node.call.outputs):
            reached.update(node.call.tensors())
            opened.append(node)
    return opened
