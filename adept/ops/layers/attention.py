"""Scaled dot-product attention as one op."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import CPU, Device
from adept.backend.dtypes import bool_
from adept.graph.composite import Composite
from adept.graph.op import Op, Promotion
from adept.graph.state import unobserved
from adept.ops.half import narrow, wide
from adept.ops.layers.activations import Dropout
from adept.ops.products.matmul import multiply_matrices
from adept.ops.reductions.softmax import Softmax, SoftmaxBackward

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Attention(Composite):
    """`mask` says where to attend or is added to the scores, and `kept` is dropout's mask.

    As one op, it takes a query, key and value that agree in all but their last two dimensions.
    A CPU keeps the weights for backward. A GPU works them out again, so its `weights` are empty.
    """

    promotion = Promotion.SAME_FLOAT
    unpromoted = ("mask", "kept")
    caches = ("weights",)
    scale: float
    is_causal: bool
    kept_scale: float

    def decompose(self, *operands: Any) -> Tensor:
        value, *others = operands
        out: Tensor = self.weights_by_parts(*others) @ value
        return out

    def weights_by_parts(
        self, mask: Tensor | None, key: Tensor, query: Tensor, kept: Any
    ) -> Tensor:
        scores = (query * self.scale) @ key.mT
        if self.is_causal:
            with unobserved():
                later = scores.new_ones(scores.shape[-2:], dtype=bool_).triu(1)
            later.name = "future"  # for its card and the formula
            scores = scores.masked_fill(later, -math.inf)
        if mask is None:
            weights = scores.softmax(-1)
        else:
            scores = scores.masked_fill(~mask, -math.inf) if mask.dtype is bool_ else scores + mask
            blind = (scores == -math.inf).all(-1, keepdim=True)  # their softmax would be NaN
            weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
        return weights if kept is None else Dropout(self.kept_scale).apply(weights, kept)

    def rounds_as_parts(self, device: Device) -> bool:
        return device is CPU

    def forward(
        self, xp: ArrayModule, value: Array, mask: Array, key: Array, query: Array, kept: Array
    ) -> tuple[Array, Array]:
        weights = self.weights(xp, mask, key, query)
        out = narrow(multiply_matrices(xp, self.dropped(xp, weights, kept), wide(value)), value)
        return out, weights if isinstance(out, np.ndarray) else xp.empty((0,), dtype=out.dtype)

    def weights(self, xp: ArrayModule, mask: Array, key: Array, query: Array) -> Array:
        scores = multiply_matrices(xp, wide(query) * self.scale, _turned(wide(key)))
        scores = self.hidden(xp, scores, mask, -math.inf)
        if mask is not None and mask.dtype != bool:
            scores = scores + mask
        weights = Softmax(scores.ndim - 1).forward(xp, scores)
        if mask is None:
            return weights
        return _filled(xp, weights, (scores == -math.inf).all(axis=-1, keepdims=True), 0)

    def hidden(self, xp: ArrayModule, scores: Array, mask: Array, fill: float) -> Array:
        """`scores`, which may be overwritten, with `fill` where a query may not attend."""
        if self.is_causal:
            queries, keys = scores.shape[-2:]
            scores = _filled(xp, scores, xp.arange(keys) > xp.arange(queries)[:, None], fill)
        return scores if mask is None or mask.dtype != bool else _filled(xp, scores, ~mask, fill)

    def dropped(self, xp: ArrayModule, weights: Array, kept: Array) -> Array:
        return weights if kept is None else Dropout(self.kept_scale).forward(xp, weights, kept)

    def takes_gradient(self, position: int) -> bool:
        return self.inputs[position] != "kept"

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        shares: Any = AttentionBackward(self, tuple(needs[:4])).apply(grads[0], *saved)
        return [share if needed else None for share, needed in zip(shares, needs)]


class AttentionBackward(Op):
    """The derivatives of attention's parts, last first. A gradient that is not needed is empty."""

    promotion = Promotion.NONE
    outputs = ("to_value", "to_mask", "to_key", "to_query")
    attention: Attention
    needs: tuple[bool, ...]

    def forward(
        self, xp: ArrayModule, grad: Array, value: Array, mask: Array, key: Array, query: Array,
        kept: Array, out: Array, weights: Array,
    ) -> tuple[Array, ...]:  # fmt: skip
        op, grad = self.attention, wide(grad)
        to_value = to_mask = to_key = to_query = xp.empty((0,), dtype=out.dtype)
        weights = weights if weights.size else op.weights(xp, mask, key, query)
        if self.needs[0]:
            to_value = multiply_matrices(xp, _turned(op.dropped(xp, weights, kept)), grad)
        if any(self.needs[1:]):
            to_scores = op.dropped(xp, multiply_matrices(xp, grad, _turned(wide(value))), kept)
            to_scores = SoftmaxBackward(grad.ndim - 1).forward(xp, to_scores, weights)
            if mask is not None:
                to_scores = _filled(xp, to_scores, (weights == 0).all(axis=-1, keepdims=True), 0)
            if self.needs[1]:
                to_mask = to_scores.copy(order="K")
            to_scores = op.hidden(xp, to_scores, mask, 0)
        if self.needs[2]:
            to_key = _turned(multiply_matrices(xp, _turned(wide(query) * op.scale), to_scores))
        if self.needs[3]:
            to_query = multiply_matrices(xp, to_scores, wide(key)) * op.scale
        return tuple([narrow(each, out) for each in (to_value, to_mask, to_key, to_query)])


def _turned(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def _filled(xp: ArrayModule, x: Array, where: Array, fill: float) -> Array:
    """`masked_fill`, in place if that gives the same layout: later sums depend on it."""
    if not (isinstance(x, np.ndarray) and x.flags.c_contiguous):
        return xp.where(where, fill, x)
    if where.any():
        np.copyto(x, fill, where=where)
    return x
