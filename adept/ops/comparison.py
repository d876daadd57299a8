"""Comparisons, logic, and choosing by a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, derivative

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Eq(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a == b


class Ne(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a != b


class Lt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a < b


class Le(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a <= b


class Gt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a > b


class Ge(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a >= b


class BitwiseAnd(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a & b


class BitwiseNot(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return ~x


class MaskedFill(Elementwise):
    unpromoted = ("mask",)

    def forward(self, xp: ArrayModule, x: Array, mask: Array, fill: Array) -> Array:
        return xp.where(mask, fill, x)

    @derivative("1 - {mask}")
    def grad_x(self, grad: Tensor, mask: Tensor) -> Tensor:
        return grad.masked_fill(mask, 0)

    @derivative("{mask}")
    def grad_fill(self, grad: Tensor, mask: Tensor) -> Tensor:
        return grad.masked_fill(~mask, 0)
