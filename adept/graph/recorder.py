"""The hook through which traces and gradient managers see what the engine does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.backend.base import HostArray, Shape
from adept.graph.node import Call, Node
from adept.graph.values import GradientKey, Held, Value

if TYPE_CHECKING:
    from adept.graph.backward import BackwardPass
    from adept.graph.gradients import Gradient
    from adept.tensors.tensor import Tensor


# What a step sent to one input: its position, the gradient, and the shape that the gradient had
# before it was summed over broadcast axes.
Share: TypeAlias = tuple[int, "Gradient | HostArray", Shape]


class PassListener:
    """Follows one backward pass."""

    # Recorders that see the ops which the derivatives run.
    derivative_recorders: tuple[Recorder, ...] = ()

    def on_step(
        self, node: Node, upstream: Sequence[Tensor | HostArray | None], sent: Sequence[Share]
    ) -> None:
        """One node's derivative has run. The node has not been freed yet.

        `upstream` has a gradient per output. From the fast path, which is never taken while a
        recorder follows the derivatives, all of a step's gradients are arrays that never change.
        """

    def on_change(self, key: GradientKey, by: str, before: Tensor, after: Tensor) -> None:
        """A hook or callback replaced a complete gradient."""

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        """The pass is over, or raised."""


class Recorder:
    """Sees every op on its thread while it is in `local.state.recorders`."""

    has_own_graph = False  # as a gradient manager has
    keeps_everything = False  # whether it needs all of a tensor that an op used a little of
    follows_parts = True  # whether a composite op runs as its parts, for it to see
    takes_promoted = False  # whether it gets operands as their op saw them, as a derivative does

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        """An op ran. `held` has its inputs then its outputs."""

    def on_node(self, call: Call, held: Sequence[Held], context: Any) -> None:
        """As `on_op`, with all that a Node needs, for a recorder that builds its own graph."""
        self.on_op(call, held)

    def follows(self, value: Value) -> bool:
        """Whether this recorder's own graph wants a gradient for `value`."""
        return False

    def node_for(self, value: Value) -> Node | None:
        """The node that made `value` in this recorder's own graph."""
        return None

    def join_thread(self, operands: Sequence[Any]) -> None:
        """For one of `open_tapes`: start to see this thread's ops, if `operands` concern it."""

    def before_pack(self, call: Call, held: Sequence[Held], tensors: Sequence[Any]) -> None:
        """A packer is about to replace or drop these arrays, so `on_op` will not get them."""

    def after_pack(
        self, call: Call, held: Sequence[Held], packed: list[Held], tensors: Sequence[Any]
    ) -> None:
        """`on_op` will get `packed`, in which something may be put for what was dropped."""

    def will_save(self, call: Call) -> Sequence[int]:
        """The positions that this recorder's own node for `call` is about to save."""
        return ()

    def pass_from(self, tensor: Tensor, gradient: Tensor | None) -> BackwardPass | None:
        """A pass to run dry, if this recorder's own graph has `tensor` in it."""
        return None

    def on_shared_write(self, tensor: Tensor) -> None:
        """`tensor` has been written to, and other tensors may show the same memory."""

    def before_unseen_write(self, tensor: Tensor) -> None:
        """A forward pass is about to change a tensor by ops that no recorder sees."""

    def on_release(self, value: Value) -> None:
        """A tensor has given up its memory, so only nodes should still hold it."""

    def on_failure(self, call: Call, held: Sequence[Held], error: BaseException) -> None:
        """An op raised, so `call` has no outputs."""

    def on_escape(self, value: Value, how: str) -> None:
        """A tensor's numbers left adept: `how` is a name such as "item", "bool" or "numpy"."""

    def on_renorm(self, value: Value) -> None:
        """An embedding's `max_norm` made this version of its table, by ops that no recorder saw."""

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        """A pass is about to start, on this thread or from a tensor that this recorder saw."""
        return None


# Gradient managers that are recording. They follow their tensors onto other threads.
open_tapes: list[Recorder] = []


def join_tapes(operands: Sequence[Any]) -> None:
    for tape in tuple(open_tapes):
        tape.join_thread(operands)
