"""Which of a log's records someone may still open: the latest pass, and the forward ops since."""

from __future__ import annotations

import itertools
import math
import weakref
from collections import Counter, deque
from collections.abc import Sequence
from typing import TypeAlias

from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log, previous_backward
from adept.graph.node import Call, Node, reachable
from adept.graph.recorder import open_tapes
from adept.graph.values import Identity
from adept.records.scopes import Place, Scope

Orders: TypeAlias = Sequence[range]

_MOST_WITNESSES = 8  # steps, whose leaves stand for all
_MOST_FROZEN_RUNS = 3  # of one module with no trained op between; more is inference


class Latest:
    """It works things out only when asked, which a log that has room never does."""

    def __init__(self) -> None:
        self._backward: LoggedPass | None = None
        self._forward = _Forward(-1)
        self._sites: set[object] | None = None  # of the pass's calls
        self._with_grad: list[Identity] = []  # some leaves that had a `.grad` at the pause
        self._is_superseded = self._is_final = False

    def start(self, backward: LoggedPass) -> None:
        self._backward, self._forward, self._sites = backward, _Forward(backward.order), None
        self._is_superseded = self._is_final = False

    def pause(self) -> None:
        """The program has stopped, so this pass was not just one more turn of a loop."""
        self._is_superseded, self._is_final = False, True
        last_steps = self._backward.steps[-_MOST_WITNESSES:] if self._backward else []
        inputs = (value.identity for step in last_steps for value in step.call.tensors())
        self._with_grad = [who for who in inputs if who and _has_grad(who)]

    def horizon(self, log: Log) -> int:
        """Up to this order, records belong to earlier passes."""
        return previous_backward([log], self._backward.since) if self._backward else -1

    def orders(self, log: Log) -> Orders:
        """Of the pass, unless a loop has come round since; and of a forward pass under way."""
        new, backward = self._forward.catch_up(log), self._backward
        self._is_superseded = self._is_superseded or self._is_repeated(new)
        if backward is None or self._is_superseded:
            return [self._forward.orders()]
        return [range(self.horizon(log) + 1, backward.order + 1), self._forward.orders()]

    def _is_repeated(self, calls: Sequence[Call]) -> bool:
        backward = self._backward
        if not calls or backward is None or not backward.ended or backward.retains_graph:
            return False
        # After a pause, only `zero_grad` tells another step from a look at what the model does.
        if self._is_final and all(map(_has_grad, self._with_grad)):
            return False
        if self._sites is None:
            self._sites = {_place(step.call) for step in backward.steps}
        return not self._sites.isdisjoint(map(_place, calls))


class _Forward:
    """The ops since the latest pass that the next one may go through, frozen layers included."""

    def __init__(self, since: int) -> None:
        self._read_up_to = self._abandoned_up_to = self._last = since
        self._with_nodes: deque[Call] = deque()
        self._first_node: weakref.ref[Node] | None = None
        self._frozen_runs = Counter[object]()
        self._run: Scope | None = None

    def catch_up(self, log: Log) -> list[Call]:
        """Read the log's new ops, and give those that are such."""
        latest_first = (record.call for record in reversed(log.ops))
        new = list(itertools.takewhile(lambda call: call.order > self._read_up_to, latest_first))
        found = []
        for call in reversed(new):
            self._read_up_to = call.order
            if call.outputs[0].requires_grad:
                self._with_nodes.append(call)
                self._frozen_runs.clear()
            elif call.grad_enabled and isinstance(call.scope.label, Place):
                self._count_frozen_run(call)
            elif not open_tapes:  # a gradient manager has nodes of its own
                continue
            self._last = call.order
            found.append(call)
        return found

    def orders(self) -> range:
        if self._first_node is None or self._first_node() is None:
            self._abandon_dropped_graphs()
        return range(self._abandoned_up_to + 1, self._last + 1)

    def _count_frozen_run(self, call: Call) -> None:
        run = call.scope
        while run.parent is not None and isinstance(run.parent.label, Place):
            run = run.parent
        if run is not self._run:
            self._run = run
            self._frozen_runs[run.label] += 1
            if self._frozen_runs[run.label] > _MOST_FROZEN_RUNS:
                self._abandon_dropped_graphs()
                if not (self._with_nodes or open_tapes):
                    self._abandoned_up_to = call.order - 1

    def _abandon_dropped_graphs(self) -> None:
        calls = self._with_nodes
        if not calls:
            return
        results = (value.identity for call in calls for value in call.outputs)
        tensors = [who.tensor() for who in results if who]
        nodes = reachable([tensor._node for tensor in tensors if tensor is not None])
        first = next((node for node in reversed(nodes) if node.call.order >= calls[0].order), None)
        self._first_node = None if first is None else weakref.ref(first)
        while calls and calls[0].order < (math.inf if first is None else first.call.order):
            self._abandoned_up_to = max(self._abandoned_up_to, calls.popleft().order)


def _has_grad(who: Identity) -> bool:
    tensor = who.tensor()
    return tensor is not None and tensor._grad is not None


def _place(call: Call) -> object:
    return call.site and (id(call.site[0]), call.site[1])
