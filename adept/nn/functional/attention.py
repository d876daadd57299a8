"""Attention. It runs as one op, which the viewer opens to show its scores and weights."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend import dtypes
from adept.backend.base import Shape
from adept.backend.devices import CPU
from adept.backend.dtypes import DType
from adept.graph.composite import Whole
from adept.graph.node import made_after
from adept.graph.op import ShapeError
from adept.graph.state import changed_state
from adept.nn.functional.arguments import check_tensors
from adept.nn.functional.dropouts import draw_mask
from adept.ops.layers.attention import Attention
from adept.ops.products.matmul import Matmul
from adept.tensors.dispatch import apply, connect
from adept.tensors.dispatch.autocast import cast_as_one_op
from adept.tensors.dispatch.composite import apply_whole, parts_are_followed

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
    if attn_mask is not None:
        check_tensors("scaled_dot_product_attention", attn_mask=attn_mask)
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
    scale = scale.item() if isinstance(scale, np.generic) else scale
    mask = None if attn_mask is None else _as_mask(attn_mask, query.dtype)
    shape = _shape_of_weights(query, key, mask)
    kept, kept_scale = draw_mask(shape, dropout_p, True, query.device)
    op = Attention(scale, bool(is_causal), kept_scale)
    if not _fits_one_op(op, query, key, value, mask, shape):
        return op.decompose(value, mask, key, query, kept)
    value, key, query = (_expanded(each, shape[:-2]) for each in (value, key, query))
    return _attend(op, value, mask, key, query, kept)


def _attend(op: Attention, value: Tensor, *others: Any) -> Tensor:
    if not parts_are_followed(value, *others):
        out: Tensor = apply_whole(op, value, *others)
        return out
    if op.rounds_as_parts(value.device):
        return op.decompose(value, *others)
    # The parts are there to be seen, but the numbers are the op's, as if nobody were looking.
    with changed_state(recorders=()):
        whole = apply(op, value, *others)
    weights, out = op.weights_by_parts(*others), whole._wrap(whole._array, whole.device)
    held = [each._frozen_array() for each in (weights, value, out)]
    connect(Matmul(), (weights, value), [out], held, whole.requires_grad)
    if whole._node is not None:
        Whole(whole._node, made_after(whole._node.call.order, [out._node]))
    return out


def _as_mask(mask: Tensor, dtype: DType) -> Tensor:
    if mask.dtype not in (dtypes.bool_, dtype, dtypes.float32):
        raise RuntimeError(
            f"attn_mask must be bool, or {dtype.name} like the query, not {mask.dtype.name}."
        )
    return mask if mask.dtype is dtypes.bool_ else mask.to(dtype)


def _shape_of_weights(query: Tensor, key: Tensor, mask: Tensor | None) -> Shape:
    own = (*query.shape[:-1], key.shape[-2])
    if mask is None and query.shape[:-2] == key.shape[:-2]:
        return own
    try:
        return np.broadcast_shapes(own, (*key.shape[:-2], 1, 1), () if mask is None else mask.shape)
    except ValueError:  # the part that meets them says why
        return own


def _fits_one_op(
    op: Attention, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, shape: Shape
) -> bool:
    """Otherwise the parts raise an error, or deal with a case that is too rare to need speed."""
    dtype, device, tensors = query.dtype, query.device, (query, key, value)
    if not dtype.is_floating_point or (device is CPU and dtype.itemsize == 2):
        return False
    if any(x.dtype is not dtype or x.device is not device or not x.numel() for x in tensors):
        return False
    if mask is not None and (mask.device is not device or not _broadcasts(mask.shape, shape)):
        return False
    return (
        type(op.scale) in (int, float)
        and shape[-2:] == (query.shape[-2], key.shape[-2])
        and 0 not in shape
        and all(_broadcasts(x.shape[:-2], shape[:-2]) for x in tensors)
    )


def _broadcasts(shape: Shape, to: Shape) -> bool:
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1]))


def _expanded(matrices: Tensor, batch: Shape) -> Tensor:
    is_whole = matrices.shape[:-2] == batch
    return matrices if is_whole else matrices.expand(*batch, *matrices.shape[-2:])


def _shared(tensor: Tensor, heads: int) -> Tensor:
    own = tensor.shape[-3]
    if not own or heads % own:
        raise ShapeError(f"{heads} query heads cannot share {own} key or value heads evenly.")
    return tensor if own == heads else tensor.repeat_interleave(heads // own, dim=-3)
