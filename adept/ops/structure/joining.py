"""Ops that put several tensors together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Join(Op):
    """Each input becomes one part of the result, and gets that part of the gradient."""

    dim: int

    def parts(self, shapes: Sequence[Shape]) -> Sequence[int | slice]:
        raise NotImplementedError

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        (grad,) = grads
        assert grad is not None
        before = (slice(None),) * self.dim
        parts = self.parts([operand.shape for operand in saved[:-1]])
        return [grad[(*before, part)] if needed else None for part, needed in zip(parts, needs)]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.formulas([position], shapes)[0]

    def formulas(self, positions: Sequence[int], shapes: Sequence[Shape]) -> list[str]:
        parts = map(self.parts(shapes).__getitem__, positions)
        texts = (f"{x.start}:{x.stop}" if isinstance(x, slice) else x for x in parts)
        return [f"{{grad}}['{':, ' * self.dim}{text}']" for text in texts]


class Stack(Join):
    def forward(self, xp: ArrayModule, *tensors: Array) -> Array:
        return xp.stack(tensors, axis=self.dim)

    def parts(self, shapes: Sequence[Shape]) -> Sequence[int]:
        return range(len(shapes))

    def explain_shapes(self, *shapes: Shape) -> str:
        return "they must all be the same"


class Cat(Join):
    def forward(self, xp: ArrayModule, *tensors: Array) -> Array:
        return xp.concatenate(tensors, axis=self.dim)

    def parts(self, shapes: Sequence[Shape]) -> Sequence[slice]:
        parts, start = [], 0
        for shape in shapes:
            parts.append(slice(start, start + shape[self.dim]))
            start += shape[self.dim]
        return parts

    def explain_shapes(self, *shapes: Shape) -> str:
        return f"they may differ only in dimension {self.dim}"
