"""Adding a border. `widths` has (before, after) for each of the last dimensions; below 0 crops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative
from adept.ops.layers.resampling import Recipe, Resampling, Terms

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

Widths = tuple[tuple[int, int], ...]


class ConstantPad(Op):
    name = "pad"
    promotion = Promotion.NONE
    widths: Widths
    value: float

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        leading = x.ndim - len(self.widths)
        shape, kept, placed = list(x.shape[:leading]), [], []
        for length, (before, after) in zip(x.shape[leading:], self.widths):
            count = length + min(before, 0) + min(after, 0)
            shape.append(length + before + after)
            kept.append(slice(max(-before, 0), max(-before, 0) + count))
            placed.append(slice(max(before, 0), max(before, 0) + count))
        out = xp.full(tuple(shape), self.value, dtype=x.dtype)
        out[(..., *placed)] = x[(..., *kept)]
        return out

    @derivative("unpadded({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        undo = tuple((-before, -after) for before, after in self.widths)
        return ConstantPad(undo, 0).apply(grad)


def _border_terms(length: int, before: int, after: int, mode: str) -> Terms:
    sources = np.arange(-before, length + after)
    if mode == "reflect":
        sources = (length - 1) - np.abs((length - 1) - np.abs(sources))
    elif mode == "replicate":
        sources = sources.clip(0, length - 1)
    else:  # it wraps around what cropping has left
        first = max(-before, 0)
        sources = first + (sources - first) % (length - first + min(after, 0))
    return Terms(sources[:, None], 1.0)


class Pad(Resampling):
    """A border of copies of the input's own elements."""

    promotion = Promotion.NONE
    widths: Widths
    mode: str

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.resample(xp, x)

    def recipes(self) -> list[Recipe]:
        return [Recipe(_border_terms, (*pair, self.mode)) for pair in self.widths]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "border_added({grad})"
