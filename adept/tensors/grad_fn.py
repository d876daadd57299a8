"""The graph, as a user walks it from `tensor.grad_fn`."""

from __future__ import annotations

from adept.graph.node import Node


class GradFn:
    """The op that computed a tensor, as `tensor.grad_fn` shows it."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """Such as "MulBackward"."""
        words = self._node.call.op.name.split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        """Per tensor operand: the op that made it (None for a leaf), and which output it was."""
        inputs = self._node.call.inputs
        pairs = zip(map(self._node.parent, range(len(inputs))), inputs)
        return tuple(
            (None, 0) if parent is None else (GradFn(parent), parent.call.outputs.index(value))
            for parent, value in pairs
            if hasattr(value, "shape")
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()}>"
