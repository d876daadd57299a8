"""Looking up rows of a table by their ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import CPU
from adept.graph.op import Op, Promotion, derivative
from adept.ops.half import narrow, wide
from adept.ops.structure.indexing import RegionPatch
from adept.ops.structure.regions import along, check_indices, values_suffice

if TYPE_CHECKING:
    from adept.graph.gradients import Gradient
    from adept.tensors.tensor import Tensor

# Where so few rows are looked up, adding them to the sum costs less than a table of zeros.
LEAST_ROWS_PER_ID = 64


class Embedding(Op):
    moves = True
    promotion = Promotion.NONE
    padding_idx: int | None
    scale_grad_by_freq: bool

    def forward(self, xp: ArrayModule, weight: Array, ids: Array) -> Array:
        check_indices(xp, ids, weight.shape[0], wrap=False)
        return xp.take(weight, ids, axis=0)

    def grad_weight(self, grad: Tensor, ids: Tensor, weight_shape: Shape) -> Gradient:
        if self.padding_idx is not None:
            grad = grad.masked_fill((ids == self.padding_idx).unsqueeze(-1), 0)
        is_sparse = LEAST_ROWS_PER_ID * ids.numel() <= weight_shape[0]
        is_plain = grad.device is CPU and grad.element_size() > 2 and not self.scale_grad_by_freq
        if is_sparse and is_plain and values_suffice():
            return RegionPatch(weight_shape, along(0), grad, [ids])
        add_up = EmbeddingBackward(weight_shape[0])
        total = add_up.apply(grad, ids)
        if not self.scale_grad_by_freq:
            return total
        uses = add_up.apply(grad.new_full((*ids.shape, 1), 1), ids)
        return total / uses.masked_fill(uses == 0, 1)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        rule = "averaged_into_rows" if self.scale_grad_by_freq else "added_to_rows"
        formula = f"{rule}({{grad}}, {{ids}})"
        return formula if self.padding_idx is None else f"zeroed_row({formula}, {{padding_idx}})"


class EmbeddingBackward(Op):
    """The transpose of a look-up: a table of zeros, with each row added in at its id."""

    promotion = Promotion.NONE
    table_rows: int

    def forward(self, xp: ArrayModule, rows: Array, ids: Array) -> Array:
        width, values = rows.shape[-1], wide(rows).ravel()
        table = xp.zeros((self.table_rows * width,), dtype=values.dtype)
        # NumPy adds single elements many times faster than it adds rows.
        elements = ids.astype("int64").reshape(ids.size, 1) * width + xp.arange(width)
        xp.add_at(table, elements.ravel(), values)
        return narrow(table.reshape(self.table_rows, width), rows)

    @derivative("rows_at({grad}, {ids})")
    def grad_rows(self, grad: Tensor, ids: Tensor) -> Tensor:
        return Embedding(None, False).apply(grad, ids)


class OneHot(Op):
    promotion = Promotion.NONE
    num_classes: int

    def forward(self, xp: ArrayModule, ids: Array) -> Array:
        try:
            check_indices(xp, ids, self.num_classes, wrap=False)
        except IndexError as error:
            raise RuntimeError(
                f"one_hot needs class values from 0 to num_classes - 1, but {error}."
            ) from None
        return (ids[..., None] == xp.arange(self.num_classes)).astype("int64")
