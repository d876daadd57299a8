"""The graph, as a user walks it from `tensor.grad_fn`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from adept.graph.backward import FreedGraphError
from adept.graph.node import Node
from adept.graph.values import Identity, Value
from adept.tensors.core import TensorCore

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


@dataclass(frozen=True, repr=False)
class AccumulateGrad:
    """Where the graph ends at a leaf, whose `.grad` takes the gradient."""

    _leaf: Identity
    next_functions: ClassVar = ()

    @property
    def variable(self) -> Tensor | None:
        """The leaf. The graph does not keep it alive, so it may be gone."""
        return self._leaf.tensor()

    def name(self) -> str:
        """The same for every leaf."""
        return "AccumulateGrad"

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class GradFn:
    """The op that computed a tensor, as `tensor.grad_fn` shows it."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """Such as "MulBackward"."""
        words = self._node.call.op.name.split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[GradFn | AccumulateGrad | None, int], ...]:
        """Per tensor operand: where its gradient goes, if anywhere, and which output it was."""
        return tuple(
            (GradFn(receiver), receiver.call.outputs.index(value))
            if isinstance(receiver, Node)
            else (None if receiver is None else AccumulateGrad(receiver), 0)
            for receiver, value in zip(self._node.receivers, self._node.call.inputs)
            if hasattr(value, "shape")
        )

    def _saved(self, at: int) -> Tensor:
        """What the op keeps for backward, by its position among the inputs and outputs."""
        if self._node.saved is None:
            raise FreedGraphError(f"Backward has freed what {self.name()} saved.")
        call = self._node.call
        if at not in self._node.saved or type([*call.inputs, *call.outputs][at]) is not Value:
            raise AttributeError(f"{self.name()} did not save that tensor.")
        return self._node.restore_one(at, TensorCore._plain, with_history=True)

    # Private in PyTorch too, but its lessons on autograd look at them.
    _saved_self = property(lambda self: self._saved(0))
    _saved_other = property(lambda self: self._saved(1))
    _saved_result = property(lambda self: self._saved(len(self._node.call.inputs)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()}>"
