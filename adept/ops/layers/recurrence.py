"""A time step of a recurrent layer: its affine map, and all of an LSTM's step as one op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.composite import Composite
from adept.graph.gradients import Gradient, Patch
from adept.graph.op import Op, Promotion, View, derivative
from adept.graph.saving import with_room
from adept.graph.state import changed_state, local
from adept.ops.half import forward_for
from adept.ops.layers.linear import Linear
from adept.ops.pointwise.unary import Sigmoid
from adept.ops.products.matmul import Matmul
from adept.ops.reductions.sums import Sum
from adept.ops.structure.joining import Cat, Stack

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class StepLinear(Linear):
    """A Linear of one or two dimensions that every time step uses.

    So the shares of its weight and bias wait for each other, and are then worked out together.
    """

    name = "linear"
    on_arrays = False

    @derivative("{grad}ᵀ @ {x}")
    def grad_weight(self, grad: Tensor, x: Tensor) -> Any:
        return StepShare(grad, x)

    @derivative("{grad}")
    def grad_bias(self, grad: Tensor) -> Any:
        return StepShare(grad, None)


class StepShare(Patch):
    """`partᵀ @ x` for a weight. For a bias, which has no `x`, the sum of the rows of `part`."""

    __slots__ = ("scope", "x")

    def __init__(self, part: Tensor, x: Tensor | None) -> None:
        shape: Shape = part._array.shape
        self.part, self.x, self.scope = part, x, local.state.scope
        self.shape = shape if x is None else (shape[-1], x._array.shape[-1])

    def assemble(self, patches: Sequence[Patch], onto: Tensor | None = None) -> Tensor:
        own = [patch for patch in patches if isinstance(patch, StepShare)]
        parts = _rows([each.part for each in own])
        xs = [each.x for each in own if each.x is not None]
        with changed_state(scope=self.scope):  # which decides about TF32
            total = parts.mT @ _rows(xs) if xs else parts.sum(0)
        return total if onto is None else onto + total

    def frozen(self) -> Array:
        """Worked out, since an inf may be born in it."""
        rows, x = self.part._frozen_array(), None if self.x is None else self.x._frozen_array()

        def share(xp: ArrayModule) -> Array:
            matrix = rows.reshape(-1, rows.shape[-1])
            if x is None:
                return forward_for(Sum((0,), False), [rows])(xp, matrix)
            return forward_for(Matmul(), [rows])(xp, matrix.T, x.reshape(-1, x.shape[-1]))

        return with_room(self.part._device._backend.run, share)


ASSEMBLING = (Cat, Matmul, Stack, Sum, View)  # the kinds of op that `StepShare.assemble` runs


def _rows(tensors: Sequence[Tensor]) -> Tensor:
    """One matrix of all their rows."""
    if all(each.ndim == 1 for each in tensors):
        return Stack(0).apply(*tensors)
    matrices = [each if each.ndim == 2 else each.unsqueeze(0) for each in tensors]
    return Cat(0).apply(*matrices) if len(matrices) > 1 else matrices[0]


class LstmStep(Composite):
    """The next hidden state and cell, given the input after its affine map.

    Only its kernels round half precision as its parts do.
    """

    promotion = Promotion.SAME_FLOAT
    outputs = ("new_hidden", "new_cell")
    caches = ("gates",)  # all four, side by side, after their sigmoid or tanh

    def decompose(self, *operands: Any) -> tuple[Tensor, Tensor]:
        cell, from_input, hidden, weight, bias = operands
        from_hidden = StepLinear().apply(hidden, weight, bias)
        write, keep, candidate, show = (from_input + from_hidden).chunk(4, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
        return show.sigmoid() * cell.tanh(), cell

    def forward(
        self, xp: ArrayModule, cell: Array, from_input: Array, hidden: Array, weight: Array,
        bias: Array,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        total = from_input + StepLinear().forward(xp, hidden, weight, bias)
        gates = Sigmoid().forward(xp, total)  # of all four, which is quicker than of three apart
        write, keep, candidate, show = _quarters(gates)
        candidate[...] = xp.tanh(_quarters(total)[2])
        cell = keep * cell + write * candidate
        return show * xp.tanh(cell), cell, gates

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        cell, _, hidden, weight, _, _, new_cell, gates = saved
        operands = grads[0], grads[1], cell, new_cell, gates, weight if needs[2] else None
        shares: Any = LstmStepBackward().apply(*operands)
        to_gates = shares[1]
        return [*shares, StepShare(to_gates, hidden), StepShare(to_gates, None)]


class LstmStepBackward(Op):
    """The derivatives of an LSTM step's parts, last first. Without `weight`, the last is empty."""

    promotion = Promotion.SAME_FLOAT
    outputs = ("to_cell", "to_gates", "to_hidden")

    def forward(
        self, xp: ArrayModule, grad_hidden: Array, grad_cell: Array, cell: Array, new_cell: Array,
        gates: Array, weight: Array,
    ) -> tuple[Array, Array, Array]:  # fmt: skip
        write, keep, candidate, show = _quarters(gates)
        if grad_hidden is None:
            to_show = xp.zeros_like(cell)
        else:
            squashed = xp.tanh(new_cell)
            to_show = grad_hidden * squashed * (show * (1 - show))
            through_hidden = grad_hidden * show * (1 - squashed * squashed)
            grad_cell = through_hidden if grad_cell is None else grad_cell + through_hidden
        to_write = grad_cell * candidate * (write * (1 - write))
        to_keep = grad_cell * cell * (keep * (1 - keep))
        to_candidate = grad_cell * write * (1 - candidate * candidate)
        to_gates = xp.empty(gates.shape, dtype=gates.dtype)
        for quarter, part in zip(_quarters(to_gates), (to_write, to_keep, to_candidate, to_show)):
            quarter[...] = part
        return grad_cell * keep, to_gates, self.to_hidden(xp, to_gates, weight)

    def to_hidden(self, xp: ArrayModule, to_gates: Array, weight: Array) -> Array:
        if weight is None:
            return xp.empty((0,), dtype=to_gates.dtype)
        rows = forward_for(Matmul(), [weight])(xp, to_gates.reshape(-1, weight.shape[0]), weight)
        return rows.reshape(*to_gates.shape[:-1], weight.shape[1])


def _quarters(gates: Array) -> list[Array]:
    width = gates.shape[-1] // 4
    return [gates[..., start : start + width] for start in range(0, 4 * width, width)]
