"""Attention. It is put together from ordinary ops, so the viewer shows its scores and weights."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.backend import dtypes
from adept.backend.foreign import refuse_pytorch
from adept.graph.op import ShapeError
from adept.graph.state import unobserved
from adept.nn.functional.arguments import check_tensors
from adept.nn.functional.dropouts import dropout
from adept.tensors.creation.filled import ones
from adept.tensors.dispatch.autocast import cast_as_one_op

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


@cast_as_one_op
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, where `scale` is `1 / sqrt(width)` by default.

    A boolean `attn_mask` is true where a query may attend, and a floating-point one is added to
    the scores. `is_causal` hides later keys. A query that may attend to nothing gives zeros. With
    `enable_gqa`, consecutive query heads (dimension -3) share a head of the key and the value.
    """
    check_tensors("scaled_dot_product_attention", query=query, key=key, value=value)
    refuse_pytorch("scaled_dot_product_attention", attn_mask)
    if min(query.ndim, key.ndim, value.ndim) < (3 if enable_gqa else 2) or (
        query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]
    ):
        raise ShapeError(
            "Attention needs a query (..., L, E), a key (..., S, E) and a value (..., S, V), but "
            f"got {tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}."
        )
    if enable_gqa:
        key, value = _shared(key, query.shape[-3]), _shared(value, query.shape[-3])
    scale = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale
    scores = (query * scale) @ key.mT
    if is_causal:
        with unobserved():
            later = ones(scores.shape[-2:], dtype=dtypes.bool_, device=scores.device).triu(1)
        scores = scores.masked_fill(later, -math.inf)
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        scores = _masked(scores, attn_mask)
        blind = (scores == -math.inf).all(-1, keepdim=True)  # their softmax would be NaN
        weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    return dropout(weights, dropout_p) @ value


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is dtypes.bool_:
        return scores.masked_fill(~mask, -math.inf)
    if mask.dtype not in (scores.dtype, dtypes.float32):
        raise RuntimeError(
            f"attn_mask must be bool, or {scores.dtype.name} like the query, not {mask.dtype.name}."
        )
    return scores + mask.to(scores.dtype)


def _shared(tensor: Tensor, heads: int) -> Tensor:
    own = tensor.shape[-3]
    if not own or heads % own:
        raise ShapeError(f"{heads} query heads cannot share {own} key or value heads evenly.")
    return tensor if own == heads else tensor.repeat_interleave(heads // own, dim=-3)
