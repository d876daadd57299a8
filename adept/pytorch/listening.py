"""Following a backward pass of PyTorch's, by a hook on each node, and logging it call by call."""

from __future__ import annotations

import ast
import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

import torch

from adept.capturing.frameworks import Framework
from adept.capturing.logs.entries import (
    LoggedChange,
    LoggedFailure,
    LoggedPass,
    LoggedPrior,
    LoggedShare,
    LoggedStep,
)
from adept.capturing.logs.ledger import LEAST_FOR_FIGURES
from adept.capturing.logs.log import Log
from adept.capturing.naming.source import SourceReader
from adept.graph.node import Call, clock
from adept.graph.sites import Site
from adept.graph.values import Held, Value
from adept.ops.layers.embedding import Embedding
from adept.pytorch import accumulation, private
from adept.pytorch.backlog import backlog
from adept.pytorch.calls import position_in
from adept.pytorch.gradients import held_by_rows, held_gradient
from adept.pytorch.memory import writes
from adept.pytorch.nodes import (
    Tag,
    is_leaf,
    leaf_value,
    learn_kind,
    nodes_behind,
    observe,
    tag_of,
    unshaped,
)
from adept.pytorch.ops import TorchOp
from adept.pytorch.twins import twin_of
from adept.records.folders import code_without_folders
from adept.records.tables import describe_error


class _Turn:
    """What has come for one call so far."""

    __slots__ = ("call", "edges", "is_lookup", "parts", "saved", "sent", "upstream", "waiting")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.waiting = 0  # of its nodes
        self.is_lookup = False  # whether it is an embedding, whose share no hook may change
        self.edges: list[int] = []  # for each edge that leaves them, the position of its input
        self.upstream: list[Held | None] = [None] * len(call.outputs)
        self.sent: dict[int, Held] = {}
        self.parts: dict[int, list[Any]] = {}  # of the shares that come by several edges
        self.saved: dict[int, Held] = {}


def begin_pass(
    logs: Sequence[Log],
    framework: Framework,
    roots: Sequence[Any],
    site: Site | None,
    *,
    to_all_leaves: bool,
    retains_graph: bool,
) -> dict[Log, LoggedPass]:
    """An empty record of it for each log."""
    values, order = [observe(root)[0] for root in roots], next(clock)
    return {
        log: LoggedPass(
            values, (), order, site, to_all_leaves, retains_graph=retains_graph, framework=framework
        )
        for log in logs
    }


class Listener:
    """`guard` runs our part of each hook, so that an error in it cannot end the pass."""

    def __init__(
        self,
        records: dict[Log, LoggedPass],
        nodes: Sequence[Any],
        seeds: Sequence[Any],
        guard: Callable[..., None],
    ) -> None:
        backlog.catch_up()
        self.records, first = records, next(iter(records.values()))
        self.turns: dict[Call, _Turn] = {}
        self.leaves: dict[Any, tuple[Any, Value]] = {}  # by twin
        self.regions: list[tuple[Any, Tag]] = []  # reentrant checkpoints that nobody handles yet
        self._guard, self._handles = guard, list[Any]()
        self._queue: list[tuple[int, _Turn]] = []
        self._steps, self._has_unshaped = 0, False
        self._arrivals: dict[Value, list[Held]] = {}
        # Own sums, where autograd's is not the sum of the shares, or may be changed by a hook.
        self._sums: dict[Any, Any] = {}
        self._hooks: dict[Any, str] = {}
        self._tied: set[Any] = set()  # large leaves with several shares, of which none is `.grad`
        self._totals: dict[Value, list[Any]] = {}  # what reached some of the leaves
        self._before: dict[Any, tuple[Held | None, int]] = {}  # a leaf's `.grad`, and its updates
        used = self.follow(nodes)
        held = list(map(self._arrive, first.roots, seeds))
        since = -max(self._queue)[0] if self._queue else first.order
        for record in self.records.values():
            record.seeds, record.since = list(held), since
            record.planned = None if self.regions else used.copy

    def follow(self, roots: Sequence[Any]) -> list[Value]:
        """Hook the nodes behind these. It gives each value, once for every edge to it."""
        used: list[Value] = []
        leaf_nodes = []
        for node in nodes_behind(roots):
            if type(node) is private.AccumulateGrad:
                leaf_nodes.append(node)
            elif (tag := tag_of(node)) is None or (tag.is_shared and not tag.outputs):
                continue
            elif tag.region is not None:
                self.regions.append((node, tag))
                self._watch(tag.outputs.values() if tag.hooks else (), tag.hooks)
            else:
                self._hook(node, tag, used)
        uses = Counter([value.identity for value in used]) if len(used) > len(set(used)) else {}
        for node in leaf_nodes:
            leaf = node.variable
            value = leaf_value(leaf)
            twin = value.identity
            if value.requires_grad and twin is not None and twin.tensor() is leaf:
                self.leaves[twin] = leaf, value
                if is_hooked := private.hooks_of(leaf):
                    self._watch([twin], list(map(name_of_hook, is_hooked.values())))
                if uses.get(twin, 0) > 1 and _is_large(leaf):
                    self._tied.add(twin)
                if is_hooked or twin in self._tied:
                    self.on_entry(node, partial(self._reach_leaf, value))
        return used

    def _watch(self, keys: Iterable[Any], hooks: Sequence[str]) -> None:
        for key in keys:
            self._sums.setdefault(key, None)
            self._hooks[key] = self._hooks.get(key) or ", ".join(hooks)

    def on_entry(self, node: Any, hook: Callable[..., None]) -> None:
        self._handles.append(node.register_prehook(partial(self._guard, hook)))

    def on_exit(self, node: Any, hook: Callable[..., None]) -> None:
        self._handles.append(node.register_hook(partial(self._guard, hook)))

    def _hook(self, node: Any, tag: Tag, used: list[Value]) -> None:
        call = tag.call
        turn = self.turns.get(call)
        if turn is None:
            turn = self.turns[call] = _Turn(call)
            heapq.heappush(self._queue, (-call.order, turn))
            if not tag.logs:
                turn.saved = _leaves_of(call)
        turn.waiting += 1
        routes: list[tuple[int, Any]] = []
        for index, edge in enumerate(tag.edges):
            if type(edge) is Value:
                inputs = call.inputs
                position = inputs.index(edge) if edge in inputs else position_in(inputs, edge)
                while position in turn.edges and position is not None:  # it may be given twice
                    if (later := position_in(inputs, edge, position + 1)) is None:
                        turn.parts[position] = []
                        break
                    position = later
                if position is not None:
                    turn.edges.append(position)
                    routes.append((index, position))
                    used.append(inputs[position])
            elif isinstance(edge, Tag) and edge.is_shared and not edge.outputs:
                routes.append((index, node.next_functions[index]))
                for value in edge.targets():
                    if (position := position_in(call.inputs, value)) is not None:
                        used.append(call.inputs[position])
                        turn.parts[position] = []
        if tag.outputs and (tag.is_fed_inside or tag.hooks):
            self._watch(tag.outputs.values(), tag.hooks)
        self._has_unshaped |= tag.is_open
        self.on_exit(node, partial(self._after_node, turn, tag, routes))
        if isinstance(getattr(call.op, "like", None), Embedding) and self._handles:
            turn.is_lookup = len(self._handles[-1].hooks_dict_ref()) == 1

    def before_adding(self, room: int) -> None:
        """The pass is about to add to the `.grad` of the leaves that are known so far."""
        grads = []
        for twin, (leaf, _) in self.leaves.items():
            if twin in self._before:
                continue
            if (grad := leaf.grad) is None:
                self._before[twin] = None, 0
            else:
                grads.append(grad)
                self._before[twin] = held_gradient(grad), accumulation.stale_updates(leaf, twin)
        if grads:
            writes.announce(grads, room)

    def _after_node(
        self, turn: _Turn, tag: Tag, routes: Sequence[tuple[int, Any]], sent: Any, came: Any
    ) -> None:
        # Only now, when the last shares are in their `.grad`, and a log need not count them.
        while self._queue and self._queue[0][1].waiting == 0:
            self._log_step(heapq.heappop(self._queue)[1])
        if turn.waiting <= 0:
            return
        for number, value in tag.outputs.items():
            if came[number] is not None:
                at = turn.call.outputs.index(value)
                turn.upstream[at] = self._upstream(value, came[number], tag.is_fed_inside)
        for index, route in routes:
            if sent[index] is None:
                continue
            if type(route) is not int:
                for value, share in _through(route, sent[index]):
                    if (position := position_in(turn.call.inputs, value)) is not None:
                        turn.parts[position].append(share)
            elif route in turn.parts:
                turn.parts[route].append(sent[index].detach())
            else:
                self._send(turn, route, sent[index])
        turn.waiting -= 1
        if turn.parts and not turn.waiting:
            self._send_parts(turn)

    def _send_parts(self, turn: _Turn) -> None:
        parts, turn.parts = turn.parts, {}
        for position, shares in parts.items():
            if shares:
                self._send(turn, position, reduce(_add, shares))

    def _send(self, turn: _Turn, position: int, share: Any) -> None:
        value = turn.call.inputs[position]
        if self._sums and (value in self._sums or value.identity in self._sums):
            share = share.detach().clone()  # a hook may write to it
        is_tied = turn.is_lookup and value.identity in self._tied
        rows = held_by_rows(share, turn.call, self.records) if is_tied else None
        turn.sent[position] = self._arrive(value, share, rows)

    def _arrive(self, value: Value, share: Any, held: Held = None) -> Held:
        held = held_gradient(share) if held is None else held
        self._arrivals.setdefault(value, []).append(held)
        if self._has_unshaped and value in unshaped:
            learn_kind(value, share)
        for key in (value, value.identity) if self._sums else ():
            if key in self._sums:
                total = self._sums[key]
                self._sums[key] = share.detach() if total is None else _add(total, share.detach())
                break
        return held

    def _upstream(self, value: Value, came: Any, is_fed_inside: bool) -> Held | None:
        arrivals = self._arrivals.pop(value, ())
        if value not in self._sums:
            return arrivals[0] if len(arrivals) == 1 else held_gradient(came)
        total = self._sums.pop(value)
        if total is None:
            return None
        before = arrivals[0] if len(arrivals) == 1 else held_gradient(total)
        return before if is_fed_inside else self._note_change(value, before, total, came)

    def _note_change(self, key: Any, held: Held, before: Any, after: Any) -> Held:
        """On a GPU, to compare them would be to wait."""
        can_compare = before.is_cpu and before.layout is after.layout is torch.strided
        if can_compare and before.allclose(after.to(before.dtype), 0, 0, equal_nan=True):
            return held
        change = LoggedChange(key, self._hooks[key], held, held_gradient(after), self._done())
        for record in self.records.values():
            record.changes.append(change)
        return change.after

    def _done(self) -> int:
        return self._steps + sum(turn.waiting == 0 for _, turn in heapq.nsmallest(2, self._queue))

    def _reach_leaf(self, value: Value, came: Any) -> None:
        if came[0] is not None:
            self._totals.setdefault(value, []).append(came[0].detach())

    def _log_step(self, turn: _Turn) -> None:
        call = turn.call
        del self.turns[call]
        if not turn.sent and all(held is None for held in turn.upstream):
            return
        assert isinstance(call.op, TorchOp)
        shares = [
            LoggedShare(at, turn.sent[at], call.op.unsummed.get(at) or call.inputs[at].shape)
            for at in sorted(turn.sent)
        ]
        step = LoggedStep(call, turn.upstream, shares, turn.saved)
        # The queue's entries and the hooks still have the turn, but must not have its arrays.
        turn.sent, turn.upstream, turn.saved, turn.waiting = {}, [], {}, -1
        self._steps += 1
        for log, record in self.records.items():
            log.add_step(record, step)

    def note_missing_part(self) -> None:
        """Some gradients will reach their leaves by a way that it does not see."""
        for record in self.records.values():
            record.to_all_leaves = False

    def unhook(self) -> None:
        for handle in self._handles:
            handle.remove()
        self._handles.clear()

    def finish(self, error: BaseException | None, results: Sequence[tuple[Any, Any]] = ()) -> None:
        """`results` are the tensors that `autograd.grad` was asked for, with their gradients."""
        self.unhook()
        unreached = []
        while self._queue:
            turn = heapq.heappop(self._queue)[1]
            if error is not None and turn.waiting:
                unreached.append(turn.call)
            else:
                self._send_parts(turn)
                self._log_step(turn)
        for tensor, gradient in results:
            if gradient is not None and (known := self.leaves.get(twin_of(tensor))):
                self._totals[known[1]] = [gradient.detach()]
        sums = self._leaf_totals() if error is None else {}
        priors = self._after_adding() if error is None else {}
        for log, record in self.records.items():
            record.ended, record.sums, record.unreached = True, dict(sums), unreached
            record.planned = None
            if error is not None:
                is_interrupt = not isinstance(error, Exception)
                failed = unreached[0] if unreached else None
                record.failure = LoggedFailure(failed, _told(error, failed), (), is_interrupt)
            if priors:
                log.add_priors(record, dict(priors))
            log.add_pass(record)

    def _leaf_totals(self) -> dict[Value, Held]:
        sums = {}
        for value, parts in self._totals.items():
            total, own = reduce(_add, parts), self._sums.get(value.identity)
            if own is not None:
                self._note_change(value.identity, held_gradient(own), own, total)
            if len(self._arrivals.get(value, ())) > 1 and _is_large(total):
                sums[value] = held_gradient(total if own is None else own)
        return sums

    def _after_adding(self) -> dict[Value, LoggedPrior]:
        priors, record = {}, next(iter(self.records.values()))
        reached = {value.identity for value in self._arrivals}
        for twin, (before, stale) in self._before.items():
            leaf, value = self.leaves[twin]
            if twin in reached and (grad := leaf.grad) is not None:
                accumulation.note_added(leaf, grad, twin, stale, record.site, record.order)
                if before is not None:
                    priors[value] = LoggedPrior(before, held_gradient(grad))
        return priors


def name_of_hook(hook: Any) -> str:
    return str(getattr(hook, "__name__", type(hook).__name__))


def _told(error: BaseException, failed: Call | None) -> str:
    """PyTorch says that something saved was overwritten, but not where."""
    message = describe_error(error)
    if failed is None or "modified by an inplace operation" not in message:
        return message
    twins = (value.identity for value in (*failed.tensors(), *failed.outputs))
    tensors = [tensor for twin in twins if twin and (tensor := twin.tensor()) is not None]
    shape = re.search(r"Tensor (\[[\d, ]*\])", message)  # of what was saved, perhaps transposed
    wanted = sorted(ast.literal_eval(shape[1])) if shape else None
    written = (writes.last(x) for x in tensors if wanted in (None, sorted(x.shape)))
    site = next((site for order, site in written if order > failed.order and site), None)
    if site is None:
        return message
    source = SourceReader().source(site)
    return f"{message} It was last written at {source}: {code_without_folders(source.text)}"


def _leaves_of(call: Call) -> dict[int, Held]:
    """No log has the numbers of a call that was not seen, but its leaves are still at hand."""
    found = {}
    for at, value in enumerate(call.inputs):
        tensor = value.identity and value.identity.tensor()
        if tensor is not None and is_leaf(tensor) and (seen := observe(tensor))[0] is value:
            found[at] = seen[1]
    return found


def _is_large(tensor: Any) -> bool:
    return bool(tensor.numel() * tensor.element_size() >= LEAST_FOR_FIGURES)


def _add(a: Any, b: Any) -> Any:
    return b + a if a.is_sparse else a + b


def _through(entry: tuple[Any, int], gradient: Any) -> Iterator[tuple[Value, Any]]:
    """Take one sender's gradient through nodes that several share, to the tensors behind them."""
    node, number = entry
    tag = tag_of(node)
    if tag is None or tag.outputs:
        return
    if node.name() == "ToCopyBackward0":  # autograd adds these up before it casts them back
        sent = [gradient.detach()]
    else:
        count = len(private.results_of(node)) or number + 1
        with torch.no_grad():
            sent = node(*[gradient if at == number else None for at in range(count)])
        sent = [sent] if torch.is_tensor(sent) else sent
    for edge, child, share in zip(tag.edges, node.next_functions, sent):
        if share is not None and type(edge) is Value:
            yield edge, share.sum_to_size(edge.shape) if share.shape != edge.shape else share
        elif share is not None and edge is not None:
            yield from _through(child, share)
