"""Samples whose distribution depends on tensors. The noise is an operand, drawn beforehand."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Op, Promotion, derivative
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Bernoulli(Elementwise):
    promotion = Promotion.NONE

    def forward(self, xp: ArrayModule, p: Array, noise: Array) -> Array:
        return (noise < p).astype(p.dtype)

    @derivative("0")
    def grad_p(self, grad: Tensor) -> Tensor:
        return grad.new_zeros(grad.shape)


class Normal(Elementwise):
    """As in PyTorch, no gradient passes through a sample. `mean + std * randn(...)` has one."""

    roles = frozenset({Role.SAMPLE})

    def forward(self, xp: ArrayModule, mean: Array, std: Array, noise: Array) -> Array:
        return mean + std * noise

    @derivative("0")
    def grad_mean(self, grad: Tensor) -> Tensor:
        return grad.new_zeros(grad.shape)

    grad_std = grad_mean


class Multinomial(Op):
    """Ties indices that were drawn on the host to their weights, so that a trace shows the cut."""

    promotion = Promotion.NONE

    def forward(self, xp: ArrayModule, weights: Array, drawn: Array) -> Array:
        return drawn
