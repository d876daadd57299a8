"""Writing to a part of a tensor with `[]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, View
from adept.ops.structure.indexing import read
from adept.ops.structure.regions import Edit, Region, follow, values_suffice

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Write(Op):
    """`x` with a region replaced by `value`. The region is in the view that `path` leads to."""

    promotion = Promotion.NONE
    partial = True
    path: tuple[View, ...]
    region: Region

    def forward(self, xp: ArrayModule, x: Array, value: Array, *indices: Array) -> Array:
        written = x.copy(order="C")
        view, selection = self.region.locate(xp, follow(xp, written, self.path), indices)
        view[selection] = value
        return written

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(range(2, len(needs)))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        (grad,), indices = grads, saved[2:-1]
        assert grad is not None
        for_value = None
        if needs[1]:
            part = grad
            for view in self.path:
                part = view.apply(part)
            # Compact, because a small view would keep the whole of `grad` alive.
            for_value = read(part, self.region, indices)._compact()
        if not needs[0]:
            return [None, for_value]
        if values_suffice():
            erase = Edit(self.path, self.region, 0.0, [index._frozen_array() for index in indices])
            return [grad._amended([erase]), for_value]
        return [self.apply(grad, 0.0, *indices), for_value]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "taken_where_written({grad})" if position else "zeroed_where_written({grad})"
