"""The vertices of the gradient graph."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.graph.activations import Activation
from adept.graph.op import Op
from adept.graph.sites import Site
from adept.graph.state import local
from adept.graph.values import Deferred, GradientKey, Held, Identity, Value
from adept.records.scopes import Scope

if TYPE_CHECKING:
    from adept.graph.hooks import GradientHooks
    from adept.graph.recorder import Recorder
    from adept.tensors.tensor import Tensor

clock = itertools.count()

_NOTHING: dict[int, Held] = {}  # shared by the nodes that save no arrays, and never written to


class Call:
    """One use of an op: what went in, what came out and where. It holds no arrays."""

    __slots__ = (
        "activation", "grad_enabled", "inputs", "op", "order", "outputs", "promoted", "scope",
        "site", "visit",
    )  # fmt: skip

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Any],
        outputs: Sequence[Value],
        site: Site | None,
        scope: Scope,
        grad_enabled: bool,
        activation: Activation | None = None,
        visit: int = 0,
    ) -> None:
        self.op = op
        self.inputs = inputs  # a Value for a tensor; a number or None stands for itself
        self.outputs = outputs  # the op's caches come last
        self.site = site
        self.activation = activation  # these two tell the turns of the loops around it
        self.visit = visit
        self.scope = scope
        self.grad_enabled = grad_enabled
        self.order = next(clock)  # later than that of every call it depends on
        self.promoted: dict[int, Any] | None = None  # the dtypes that it converted inputs to

    def tensors(self) -> list[Value]:
        """The inputs that are tensors."""
        return [operand for operand in self.inputs if type(operand) is Value]

    @property
    def results(self) -> Sequence[Value]:
        """The outputs that the user received."""
        return self.outputs[: len(self.outputs) - len(self.op.caches)]


# Where the gradient of an input goes: to the node that made it, to a leaf, or nowhere.
Receiver: TypeAlias = "Node | Identity | None"


class Node:
    """A call with what its derivative needs: saved arrays, and where to send the gradients."""

    __slots__ = (
        "__weakref__", "call", "context", "cut_strength", "hooks", "receivers", "recorders",
        "saved",
    )  # fmt: skip

    def __init__(
        self,
        call: Call,
        receivers: Sequence[Receiver],
        needs: tuple[bool, ...],
        held: Sequence[Held],
        recorders: tuple[Recorder, ...],
        context: Any = None,
    ) -> None:
        self.call = call
        self.receivers = receivers  # per input
        positions = call.op.saves(needs)
        saved = {} if positions else _NOTHING
        for at in positions:
            saved[at] = held[at]
        # By position among inputs then outputs. None once backward has freed them.
        self.saved: dict[int, Held] | None = saved
        self.hooks: dict[Value, GradientHooks] | None = None
        self.recorders = recorders  # kept alive, so that the viewer finds them
        self.context = context  # a custom function's own objects, which traces must not hold
        self.cut_strength = 0  # see `cuts`

    @property
    def needs(self) -> tuple[bool, ...]:
        """Per input, whether it has a receiver."""
        return tuple([receiver is not None for receiver in self.receivers])

    def parent(self, position: int) -> Node | None:
        """The node that made an input, if that gets a gradient and is no leaf."""
        receiver = self.receivers[position]
        return receiver if type(receiver) is Node else None

    def target(self, position: int) -> GradientKey:
        """What the gradient of an input that needs one is summed under."""
        receiver = self.receivers[position]
        assert receiver is not None
        return self.call.inputs[position] if isinstance(receiver, Node) else receiver

    def restore(self, grads: Sequence[Tensor | None]) -> list[Any]:
        """The inputs then outputs, with a tensor in place of each Value whose array was saved."""
        restored = [*self.call.inputs, *self.call.outputs]
        if self.saved:
            like = grads[0] if grads[0] is not None else next(g for g in grads if g is not None)
            with_history = local.state.grad_enabled
            for at in self.saved:
                if type(restored[at]) is Value:
                    restored[at] = self.restore_one(at, like, with_history)
        return restored

    def restore_one(self, at: int, like: Tensor | type[Tensor], with_history: bool) -> Tensor:
        """One saved array as a tensor. `like` is any tensor: this layer cannot import the class."""
        assert self.saved is not None
        array, inputs = self.saved[at], self.call.inputs
        value = inputs[at] if at < len(inputs) else self.call.outputs[at - len(inputs)]
        tensor = like._wrap(array.fetch() if isinstance(array, Deferred) else array, value.device)
        tensor._value = value
        if with_history and value.requires_grad:
            tensor._requires_grad = True
            tensor._node = self.parent(at) if at < len(inputs) else self
        return tensor

    def free(self) -> None:
        """Let go of the saved arrays. A node that saved none can run again, as in PyTorch."""
        if self.saved:
            self.saved = None


def reachable(roots: Sequence[Node | None]) -> list[Node]:
    """The nodes behind `roots`, latest first: each comes after all that send it a gradient."""
    found = {root for root in roots if root is not None}
    nodes = list(found)
    for node in nodes:  # grows as we go, so there is no recursion
        for parent in node.receivers:
            if type(parent) is Node and parent not in found:
                found.add(parent)
                nodes.append(parent)
    nodes.sort(key=operator.attrgetter("call.order"), reverse=True)
    return nodes


def made_after(order: int, ends: Sequence[Any]) -> list[Node]:
    """Those of `reachable` that came after `order`, without a walk through all the others."""
    found: set[Node] = set()
    waiting = list(ends)
    while waiting:
        node = waiting.pop()
        if type(node) is Node and node.call.order > order and node not in found:
            found.add(node)
            waiting += node.receivers
    return sorted(found, key=lambda node: -node.call.order)
