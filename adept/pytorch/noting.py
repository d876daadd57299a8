"""Noting what a plain backward pass gives each node, for a `Listener` to go through later."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from adept.capturing.logs.entries import LoggedPass
from adept.graph.node import clock
from adept.graph.sites import Site
from adept.graph.values import Held, Value
from adept.pytorch import accumulation, private
from adept.pytorch.backlog import Job, backlog
from adept.pytorch.listening import Listener
from adept.pytorch.nodes import nodes_behind
from adept.pytorch.sketches import Sketch
from adept.pytorch.twins import find_twin


def plain_graph(root: Any) -> tuple[list[Any], list[Any]] | None:
    """Its nodes and leaves, if no node is tagged yet and no leaf has a hook or a `.grad`."""
    nodes, leaves = [], []
    for node in nodes_behind([root.grad_fn]):
        if type(node) is private.AccumulateGrad:
            leaves.append(leaf := node.variable)
            if leaf.grad is not None or private.hooks_of(leaf):
                return None
        elif node.metadata:
            return None
        else:
            nodes.append(node)
    return (nodes, leaves) if nodes else None


class Notes:
    """Stands in for a Listener. Autograd writes to no gradient that is held here."""

    def __init__(
        self,
        session: Any,
        root: Sketch | Value,
        graph: tuple[list[Any], list[Any]],
        seed: Any,
        site: Site | None,
    ) -> None:
        self._logs, self._framework = session.logs, session.framework
        self._guard, self._room = session.guard, session.room
        self._source, self._site, self._order = root, site, next(clock)
        self._to_all_leaves = True
        (nodes, self._leaves), self._seed = graph, seed
        self._root, self._copied = nodes[0], 0
        self._events: list[tuple[Any, Any, Any]] = []  # a node, what it sent and what came to it
        note = lambda *event: self._events.append(event)  # noqa: E731
        self._handles = [node.register_hook(partial(note, node)) for node in nodes]

    def before_write(self) -> None:
        """A node's own hook may be about to write to a gradient."""
        self._seed = self._seed.clone()
        self._events[self._copied :] = [
            (node, _copies(sent), _copies(came))
            for node, sent, came in self._events[self._copied :]
        ]
        self._copied = len(self._events)

    def note_missing_part(self) -> None:
        self._to_all_leaves = False

    def unhook(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def finish(self, error: BaseException | None, results: object = ()) -> None:
        for leaf in self._leaves if error is None else ():
            if (twin := find_twin(id(leaf))) and (grad := leaf.grad) is not None:
                accumulation.note_added(leaf, grad, twin, 0, self._site, self._order)
        size = 8 * sum([x.numel() for _, _, came in self._events for x in came if x is not None])
        backlog.offer_pass(
            Job(partial(self._guard, self._log, error), [self._source], (), size), self._room
        )
        if error is not None:
            backlog.catch_up()

    def _log(self, error: BaseException | None) -> None:
        source = self._source
        roots: Any = [source.observe()[0] if isinstance(source, Sketch) else source]
        fields = roots, (), self._order, self._site, self._to_all_leaves
        records = {log: LoggedPass(*fields, framework=self._framework) for log in self._logs}
        listener = _Afterwards(records, [self._root], [self._seed], self._guard)
        for node, sent, came in self._events:
            if node in listener.hooks:
                listener.hooks[node](sent, came)
        listener.hooks.clear()
        listener.finish(error)


def _copies(gradients: Any) -> list[Any]:
    return [None if each is None else each.clone() for each in gradients]


class _Afterwards(Listener):
    """Of a pass that has ended, so its hooks are called by hand."""

    def __init__(self, *args: Any) -> None:
        self.hooks: dict[Any, Callable[..., None]] = {}
        super().__init__(*args)

    def on_exit(self, node: Any, hook: Callable[..., None]) -> None:
        self.hooks[node] = hook

    def on_entry(self, node: Any, hook: Callable[..., None]) -> None:
        """That would be for a leaf's total, which `_arrive` adds up instead."""

    def _arrive(self, value: Value, share: Any, held: Held = None) -> Held:
        if value.identity in self.leaves:
            self._totals.setdefault(value, []).append(share)
        return super()._arrive(value, share, held)
