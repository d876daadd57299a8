"""One recording of a gradient key: a second graph over the same ops, for the same engine."""

from __future__ import annotations

import weakref
from collections.abc import MutableMapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from adept.backend.dtypes import is_floating
from adept.graph.backward import BackwardPass, Root
from adept.graph.node import Call, Node, clock
from adept.graph.recorder import PassListener, Recorder, open_tapes
from adept.graph.state import local
from adept.graph.values import GradientKey, Held, Identity, Value
from adept.tensors.differentiation import add_to_grad, ones_for, seed_for
from adept.tensors.tensor import Tensor


class Attachment(NamedTuple):
    """What happens to an attached tensor's gradient."""

    callbacks: tuple[Any, ...] = ()  # `(tensor, grad) -> grad`, in order
    receiver: Any = None  # `(grad)`, which takes it in place of `.grad`


Attachments: TypeAlias = dict[Identity, Attachment]


class Tape(Recorder):
    """Builds a node for each op that depends on an attached tensor."""

    has_own_graph = takes_promoted = True

    def __init__(self, attachments: Attachments, group: object) -> None:
        self.attachments = attachments
        self.group = group  # tapes of one group do not see each other's backward
        self.order = next(clock)
        self.is_open = True
        self.suppressed = 0
        self.has_closures = False
        self._nodes: MutableMapping[Value, Node] = {}
        self._intermediates: dict[Identity, Value] = {}  # attached when they had a node already
        self._suppressed_results: weakref.WeakSet[Value] = weakref.WeakSet()
        self._threads = [local.state]
        local.state.recorders += (self,)
        open_tapes.append(self)

    def close(self) -> None:
        """Stop, and let go of the graph. A closure keeps the part that it needs."""
        self.is_open = False
        open_tapes.remove(self)
        for thread in self._threads:
            thread.recorders = tuple(r for r in thread.recorders if r is not self)
        self._nodes = weakref.WeakValueDictionary(self._nodes if self.has_closures else {})

    def note_attached(self, identity: Identity, value: Value) -> None:
        if value in self._nodes:
            self._intermediates.setdefault(identity, value)

    def follows(self, value: Value) -> bool:
        return value in self._nodes or value.identity in self.attachments

    def node_for(self, value: Value) -> Node | None:
        return self._nodes.get(value)

    def join_thread(self, operands: Sequence[Any]) -> None:
        state = local.state
        if state is self._threads[0] or self in state.recorders or not state.grad_enabled:
            return
        if state.running is not None or state.journal is not None:
            return
        values = [each._value for each in operands if isinstance(each, Tensor) and each._value]
        # A thread with a manager of its own for these tensors is doing other work.
        own = [r for r in state.recorders if isinstance(r, Tape) and r._threads[0] is state]
        if any(self.follows(v) and not any(r.follows(v) for r in own) for v in values):
            self._threads.append(state)
            state.recorders += (self,)

    def will_save(self, call: Call) -> Sequence[int]:
        targets = self._targets(call)
        return call.op.saves(tuple(each is not None for each in targets)) if any(targets) else ()

    def on_node(self, call: Call, held: Sequence[Held], context: Any) -> None:
        targets = self._targets(call)
        if self.suppressed:
            self._suppressed_results.update(call.outputs)
        if any(targets):
            receivers = [self._nodes[each] if isinstance(each, Value) else each for each in targets]
            needs = tuple(each is not None for each in targets)
            others = tuple(r for r in local.state.recorders if not isinstance(r, Tape))
            node = Node(call, receivers, needs, held, others, context)
            for at, value in enumerate(call.results):
                if is_floating(value.array_dtype) and at not in call.op.constant_outputs:
                    self._nodes[value] = node

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        """Gradients made with `create_graph` inside a recording are part of it."""
        if not backward.create_graph or self not in local.state.recorders:
            return None
        listener = PassListener()
        listener.derivative_recorders = (self,)
        return listener

    def pass_from(self, tensor: Tensor, gradient: Tensor | None) -> BackwardPass | None:
        if tensor._current_value() not in self._nodes:
            return None
        return TapePass(self, [self.root(self.start(tensor), gradient)], is_dry_run=True)

    def start(self, tensor: Tensor) -> tuple[Value, Node | None]:
        value = tensor._current_value()
        if value in self._nodes or value.identity not in self.attachments:
            self._check_all_seen(tensor._node)
        return value, self._nodes.get(value)

    def _check_all_seen(self, last: Node | None) -> None:
        """Raise if the ordinary graph leads to an attached tensor by an op that is not here."""
        nodes = [] if last is None else [last]
        found = set(nodes)
        for node in nodes:
            call = node.call
            if call.outputs[0] in self._suppressed_results or self._released(node):
                continue
            own = next((self._nodes[value] for value in call.outputs if value in self._nodes), None)
            for at, (value, receiver) in enumerate(zip(call.inputs, node.receivers)):
                if receiver is None:
                    continue
                if value not in self._nodes and value.identity in self.attachments:
                    if not (own and own.needs[at]) and call.outputs[0].identity != value.identity:
                        raise RuntimeError(
                            f"This {call.op.name} used an attached tensor before it was attached, "
                            "or outside the recording, so that part of its gradient would be "
                            "lost. Do it inside the `with` block, or detach() its result to make "
                            "it a constant."
                        )
                elif isinstance(receiver, Node) and receiver not in found:
                    found.add(receiver)
                    nodes.append(receiver)

    def _released(self, node: Node) -> bool:
        """Whether an earlier recording of the same key saw it, as it did a carried state."""
        tapes = [r for r in node.recorders if isinstance(r, Tape) and r is not self]
        return any(tape.attachments is self.attachments for tape in tapes)

    def root(self, start: tuple[Value, Node | None], gradient: Tensor | None) -> Root:
        value, node = start
        seed = ones_for(value) if gradient is None else seed_for(value, node, gradient)
        return Root(node, value if node is not None else value.identity or value, value, seed)

    def key_of(self, identity: Identity) -> GradientKey:
        """What an attached tensor's gradient is summed under."""
        return self._intermediates.get(identity, identity)

    def _targets(self, call: Call) -> list[GradientKey | None]:
        running = local.state.running
        # The derivatives of an inner pass run with the grad mode off, and still count.
        watching = call.grad_enabled or (running is not None and self in running.recorders)
        suppressed = self.suppressed and not local.state.rederiving
        if not (watching and self.is_open and not suppressed and call.op.differentiable):
            return []
        targets: list[GradientKey | None] = []
        for at, value in enumerate(call.inputs):
            if type(value) is Value and self.follows(value) and call.op.takes_gradient(at):
                targets.append(value if value in self._nodes else value.identity)
            else:
                targets.append(None)
        return targets


class TapePass(BackwardPass):
    """A pass over a tape's nodes, which ends by delivering the attached tensors' gradients."""

    def __init__(self, tape: Tape, roots: Sequence[Root], *, is_dry_run: bool = False) -> None:
        self._attached = {
            tape.key_of(identity): (identity, attachment)
            for identity, attachment in tape.attachments.items()
        }
        super().__init__(roots, wanted=self._attached, is_dry_run=is_dry_run)
        self.to_all_leaves = True  # all of this graph's
        if not is_dry_run:
            others = [r for r in local.state.recorders if isinstance(r, Tape)]
            self.recorders = tuple(
                r for r in others if r.order < tape.order and r.group is not tape.group
            )
        self._delivers = not is_dry_run

    def users_code(self) -> list[object]:
        callbacks = [each for _, one in self._attached.values() for each in one.callbacks]
        return [*super().users_code(), *callbacks]

    def _finish(self) -> None:
        super()._finish()
        found, received = [], []
        for key, (identity, attachment) in self._attached.items():
            tensor, gradient = identity.tensor(), self.results.get(key)
            if tensor is None or gradient is None:
                continue
            for callback in attachment.callbacks:
                gradient = self.call_hook(callback, key, gradient, tensor)
            if attachment.receiver is not None:
                received.append((attachment.receiver, gradient))
            else:
                found.append((tensor, gradient))
        if self._delivers:
            for receiver, gradient in received:
                receiver(gradient._frozen_copy())
            add_to_grad(dict([*self.retained, *found]).items(), bool(self.recorders), self)
