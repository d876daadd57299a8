"""Which call each of autograd's nodes belongs to, and to which of its inputs each edge leads.

One call may make many nodes: `nn.MultiheadAttention` makes 29. Each gets a Tag, which it holds, so
nothing here keeps a node alive. A node that no call made gets a call of its own.
"""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import torch
from numpy import ndarray

from adept.graph.node import Call
from adept.graph.state import local
from adept.graph.values import NOT_KEPT, Held, Value, fetch
from adept.pytorch import private
from adept.pytorch.arrays import kind_of
from adept.pytorch.backlog import backlog
from adept.pytorch.devices import device_of
from adept.pytorch.memory import Alias, hold, is_exposed, version_of, writes
from adept.pytorch.ops import TorchOp
from adept.pytorch.twins import Twin, find_twin, new_value, twin_of
from adept.records.scopes import ROOT_SCOPE

_KEY = "adept"
_end_of = operator.attrgetter("grad_fn", "output_nr")
_UNKNOWN = SimpleNamespace(shape=(), dtype=torch.float32, device=torch.device("cpu"))

unshaped = weakref.WeakSet[Value]()  # results of nodes that did not describe them

# To a tensor; to a node in the middle of a call; or nowhere.
Edge: TypeAlias = "Value | Tag | None"


class Tag:
    __slots__ = (
        "__weakref__",
        "call",
        "edges",
        "hooks",
        "is_fed_inside",
        "is_open",
        "is_shared",
        "logs",
        "outputs",
        "region",
    )  # fmt: skip

    def __init__(self, call: Call, logs: tuple[Any, ...]) -> None:
        self.call, self.logs = call, logs
        self.edges: list[Edge] = []
        self.outputs: dict[int, Value] = {}  # the results of its call that it made, by number
        self.is_fed_inside = False  # whether its call made one result from another
        # Whether other calls lead into it too, as to the cast of a weight under autocast.
        self.is_shared = False
        self.hooks: tuple[str, ...] = ()  # the names of those that may change its gradient
        self.is_open = False  # whether it may have more results than are known
        self.region: Sequence[Call] | None = None  # those that a reentrant checkpoint runs again

    def targets(self) -> Iterator[Value]:
        for edge in self.edges:
            if isinstance(edge, Tag):
                yield from edge.targets()
            elif edge is not None:
                yield edge


def tag_of(node: Any) -> Tag | None:
    tag: Tag | None = node.metadata.get(_KEY)
    return tag


def new_tag(node: Any, call: Call, logs: tuple[Any, ...]) -> Tag:
    tag = node.metadata[_KEY] = Tag(call, logs)
    return tag


def stamp_of(tensor: Any) -> tuple[int, int, bool]:
    try:
        return private.version_of(tensor), tensor.data_ptr(), tensor.requires_grad
    except RuntimeError:  # an inference tensor has no version, and a sparse one no address
        return version_of(tensor), 0, tensor.requires_grad


def remember(twin: Twin, tensor: Any, value: Value, held: Held) -> None:
    twin.value, twin.stamp, twin.writes = value, stamp_of(tensor), writes.count
    twin.held = None if held is NOT_KEPT or held is None else weakref.ref(held)


def may_be_stale(tensor: Any) -> bool:
    """After a write to its base, a view gets a new node as soon as anyone asks for its node.

    That is also so for `is_leaf`. A node that is made early would change the order of a sum.
    """
    base = private.base_of(tensor)
    return base is not None and base.requires_grad


def is_leaf(tensor: Any) -> bool:
    return not may_be_stale(tensor) and tensor.is_leaf


def observe(tensor: Any, in_graph: bool = True, affordable: float = math.inf) -> tuple[Value, Held]:
    """Its present version and its numbers. `in_graph` says that PyTorch asks for its node too."""
    twin = find_twin(id(tensor)) or twin_of(tensor)
    value, stamp = twin.value, stamp_of(tensor)
    is_same = value is not None and twin.stamp == stamp
    before = twin.held() if is_same and twin.held is not None else None
    if before is not None and not twin.is_exposed and not writes.since(tensor, twin.writes):
        return value, before  # type: ignore[return-value]
    held = hold(tensor, affordable)
    checksum = held.checksum if type(held) is Alias else None
    is_same, twin.checksum = is_same and checksum == twin.checksum, checksum
    twin.is_exposed = checksum is None and is_exposed(tensor)
    if not in_graph and may_be_stale(tensor):
        if not is_same:
            twin.value, twin.stamp = value or new_value(tensor, True, twin), None
            return twin.value, held
    elif (node := tensor.grad_fn) is not None:
        if not is_same:
            value = result_of(node, tensor.output_nr)
            value.identity = value.identity or twin
            if value in unshaped:
                learn_kind(value, tensor)
    elif not is_same or _has_changed(tensor, twin, before, held):
        value = new_value(tensor, stamp[2], twin, held)
    elif before is not None and (type(before) is ndarray or twin.is_exposed):
        held = before
    assert value is not None
    twin.value, twin.stamp, twin.writes = value, stamp, writes.count
    twin.held = None if held is NOT_KEPT else weakref.ref(held)
    return value, held


def _has_changed(tensor: Any, twin: Twin, before: Held, held: Held) -> bool:
    if type(before) is ndarray or twin.is_exposed:
        old, new = fetch(before), fetch(held)
        if old is not None and new is not None:
            return bool(old.tobytes() != new.tobytes())
    return writes.since(tensor, twin.writes)


def leaf_value(tensor: Any) -> Value:
    """The version that was seen last. A node that adds to `.grad` serves them all."""
    value = (find_twin(id(tensor)) or twin_of(tensor)).value
    return value if value is not None and value.requires_grad else observe(tensor, True, 0)[0]


def result_of(node: Any, number: int) -> Value:
    backlog.catch_up()
    tag = tag_of(node) or _adopt(node)
    _reach_to(tag, number)
    # Its call may have given it to nobody, although a hook or a derivative has it.
    return tag.outputs.get(number) or _result(private.results_of(node), number)


def _result(kinds: Sequence[Any], number: int) -> Value:
    if number < len(kinds):
        return new_value(kinds[number], kinds[number].dtype.is_floating_point, None)
    unshaped.add(value := new_value(_UNKNOWN, True, None))
    return value


def _reach_to(tag: Tag, number: int) -> None:
    """A node that does not say how many results it has gets them as they turn up."""
    outputs, op = tag.call.outputs, tag.call.op
    while tag.is_open and number >= len(outputs):
        assert isinstance(outputs, list) and isinstance(op, TorchOp)
        outputs.append(tag.outputs.setdefault(len(outputs), _result((), 0)))
        op.name_results(len(outputs))


def learn_kind(value: Value, like: Any) -> None:
    """Of one that is `unshaped`, from its tensor or its gradient."""
    unshaped.discard(value)
    (value.shape, value.array_dtype), value.device = kind_of(like), device_of(like.device)


def _adopt(start: Any) -> Tag:
    """Give calls of their own to a node that has none, and to those like it before it."""
    stack = [start]
    while stack:
        node = stack[-1]
        children = [child for child, _ in node.next_functions if _is_untagged(child)]
        if children:
            stack += sorted(children, key=private.node_number, reverse=True)
        elif tag_of(stack.pop()) is None:
            _call_for(node)
    tag = tag_of(start)
    assert tag is not None
    return tag


def _is_untagged(node: Any) -> bool:
    return node is not None and type(node) is not private.AccumulateGrad and tag_of(node) is None


def _call_for(node: Any) -> None:
    edges = [_edge_out(child, number) for child, number in node.next_functions]
    inputs = [edge for edge in edges if isinstance(edge, Value)]
    shared = (value for edge in edges if isinstance(edge, Tag) for value in edge.targets())
    inputs += [value for value in dict.fromkeys(shared) if value not in inputs]
    kinds = private.results_of(node)
    outputs = [_result(kinds, number) for number in range(len(kinds) or 1)]
    op = TorchOp.of_node(node, len(inputs), len(outputs))
    # Of what ran before recording began, or on another thread, no place is known.
    scope = local.state.scope if op.is_view else ROOT_SCOPE
    tag = new_tag(node, Call(op, inputs, outputs, None, scope, True), ())
    tag.edges, tag.outputs, tag.is_open = edges, dict(enumerate(outputs)), not kinds


def _edge_out(child: Any, number: int) -> Edge:
    """To a node that another call made."""
    if child is None:
        return None
    if type(child) is private.AccumulateGrad:
        return leaf_value(child.variable)
    tag = tag_of(child) or _adopt(child)
    _reach_to(tag, number)
    if number in tag.outputs:
        return tag.outputs[number]
    shared = [tag]
    for each in shared:
        each.is_shared = True
        shared += [edge for edge in each.edges if isinstance(edge, Tag) and not edge.is_shared]
    return tag


def ends_of(results: Sequence[Any]) -> list[tuple[Any, int]]:
    """The node of each, and which of that node's results it is."""
    return [*map(_end_of, results)]


def claim(
    call: Call, ends: Sequence[tuple[Any, int]], numbers: range, logs: tuple[Any, ...]
) -> list[Value]:
    """Tag the nodes that a call made, which have these numbers.

    It gives the tensors that they lead to. The call's inputs must have been observed.
    """
    stack, targets = [], []
    for (node, number), value in zip(ends, call.outputs):
        if node is not None:
            tag = node.metadata.get(_KEY)
            if tag is None:
                stack.append((node, tag := new_tag(node, call, logs)))
            if tag.call is call:
                tag.outputs[number] = value
    for node, tag in stack:
        for child, number in node.next_functions:
            edge: Edge
            if child is None or type(child) is private.AccumulateGrad:
                edge = child and leaf_value(child.variable)
            elif (edge := child.metadata.get(_KEY)) is None:
                if private.node_number(child) in numbers:
                    stack.append((child, edge := new_tag(child, call, logs)))
                else:
                    edge = _edge_out(child, number)
            elif edge.call is call:
                edge.is_fed_inside = True
            else:
                edge = _edge_out(child, number)
            tag.edges.append(edge)
            if type(edge) is Value:
                targets.append(edge)
            elif isinstance(edge, Tag) and edge.call is not call:
                targets += edge.targets()
    return targets


def nodes_behind(roots: Sequence[Any]) -> Collection[Any]:
    """`roots` and the nodes that they lead to. Those of one call come in the order of its edges."""
    found: dict[Any, None] = {}
    stack = [(node, 0) for node in reversed(roots)]
    while stack:
        node = stack.pop()[0]
        if node is not None and node not in found:
            found[node] = None
            stack += node.next_functions[::-1]
    return found
