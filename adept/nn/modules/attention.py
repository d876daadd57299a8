"""Multi-head attention."""

from __future__ import annotations

import math

from adept.backend import dtypes
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.op import ShapeError
from adept.nn import functional as F, init
from adept.nn.modules.linear import Linear
from adept.nn.modules.module import Module
from adept.nn.parameter import new_parameter
from adept.tensors.arguments import need_tensors
from adept.tensors.structure.joining import cat
from adept.tensors.tensor import Tensor

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Each query takes an average of the values, weighted by how well it matches their keys.

    Sequences are (length, batch, embed_dim), with `batch_first` (batch, length, embed_dim), or
    have no batch. Each of `num_heads` heads attends with its own share of the features.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1:
            raise ValueError(f"The sizes must be positive, not {embed_dim} and {num_heads}.")
        if embed_dim % num_heads:
            raise AssertionError(f"num_heads={num_heads} must divide embed_dim={embed_dim}.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.add_zero_attn, self.batch_first = dropout, add_zero_attn, batch_first
        stacked = self.kdim == self.vdim == embed_dim
        for name, present, shape in [
            ("q_proj_weight", not stacked, (embed_dim, embed_dim)),
            ("k_proj_weight", not stacked, (embed_dim, self.kdim)),
            ("v_proj_weight", not stacked, (embed_dim, self.vdim)),
            ("in_proj_weight", stacked, (3 * embed_dim, embed_dim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ]:
            parameter = new_parameter(*shape, device=device, dtype=dtype) if present else None
            self.register_parameter(name, parameter)
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for name, parameter in self.named_parameters():
            if name.endswith("proj_weight"):
                init.xavier_uniform_(parameter)
            elif name.startswith("bias_"):
                init.xavier_normal_(parameter)
            elif name.endswith("bias"):
                init.zeros_(parameter)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and if `need_weights` how much each query attended to each key.

        True in a mask forbids attention; a mask of floats is added to the scores. `attn_mask` is
        (queries, keys) or (batch · heads, queries, keys), and `key_padding_mask` is (batch, keys).
        `is_causal` only promises that `attn_mask` is the causal mask.
        """
        self._check(query, key, value)
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "is_causal=True needs the attn_mask too. "
                "Make it with nn.Transformer.generate_square_subsequent_mask(length)."
            )
        batched = query.ndim == 3
        q, k, v = (self._split_heads(x) for x in self._project(query, key, value))
        mask = _merge_masks(attn_mask, key_padding_mask, q, k.shape[2], batched)
        if self.bias_k is not None:
            k, v, mask = _one_more_key(k, v, mask, self.bias_k, self.bias_v)
        if self.add_zero_attn:
            k, v, mask = _one_more_key(k, v, mask, *[q.new_full((self.embed_dim,), 0.0)] * 2)

        dropout, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            scores = (q / math.sqrt(self.head_dim)) @ k.transpose(-2, -1)
            weights = F.dropout(F.softmax(scores if mask is None else scores + mask, -1), dropout)
            heads = weights @ v
            # Always a new tensor, as in PyTorch: its gradient has no share from the result.
            weights = weights.mean(1) if average_attn_weights else weights.view(weights.shape)
            weights = weights if batched else weights[0]
        else:
            heads = F.scaled_dot_product_attention(q, k, v, mask, dropout)
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        return self.out_proj(heads.permute(order).reshape(query.shape)), weights

    def _check(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        shapes = [tuple(x.shape) for x in (query, key, value)]
        widths, batch = (self.embed_dim, self.kdim, self.vdim), 0 if self.batch_first else 1
        if {len(shape) for shape in shapes} not in ({2}, {3}):
            problem = "all have 3 dimensions, or all 2"
        elif tuple(shape[-1] for shape in shapes) != widths:
            problem = f"end in the sizes {widths}"
        elif key.shape[:-1] != value.shape[:-1]:
            problem = "give each key one value"
        elif query.ndim == 3 and query.shape[batch] != key.shape[batch]:
            problem = f"have one batch size in dimension {batch} (batch_first={self.batch_first})"
        else:
            return
        raise ShapeError(f"query, key and value must {problem}, but have shapes {shapes}.")

    def _project(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        stacked, bias = self.in_proj_weight, self.in_proj_bias
        if stacked is None:
            weights = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        elif inputs[0] is inputs[1] is inputs[2]:
            return tuple(F.linear(inputs[0], stacked, bias).chunk(3, -1))
        else:
            weights = stacked.chunk(3)
        return tuple(map(F.linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3)))

    def _split_heads(self, x: Tensor) -> Tensor:
        """To (batch, heads, length, head_dim)."""
        if x.ndim == 2:
            return x.reshape(1, len(x), self.num_heads, self.head_dim).transpose(1, 2)
        x = x.reshape(*x.shape[:2], self.num_heads, self.head_dim)
        return x.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))


def _additive(name: str, mask: Tensor, like: Tensor, *shapes: tuple[int, ...]) -> Tensor:
    """A mask as numbers to add to the scores."""
    need_tensors(name, mask)
    if mask.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ShapeError(f"{name} must have shape {allowed}, not {tuple(mask.shape)}.")
    if mask.dtype is dtypes.bool_:
        return like.new_full(mask.shape, 0.0).masked_fill(mask, -math.inf)
    if not mask.dtype.is_floating_point:
        raise AssertionError(f"{name} must be bool or floating-point. Convert it with .bool().")
    return mask.to(like.dtype)


def _merge_masks(
    attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, batched: bool
) -> Tensor | None:
    batch, heads, queries, _ = q.shape
    mask = None
    if attn_mask is not None:
        shapes = (queries, keys), (batch * heads, queries, keys)
        mask = _additive("attn_mask", attn_mask, q, *shapes)
        mask = mask if mask.ndim == 2 else mask.reshape(batch, heads, queries, keys)
    if padding is not None:
        padding = _additive("key_padding_mask", padding, q, (batch, keys) if batched else (keys,))
        padding = padding.reshape(batch, 1, 1, keys)
        mask = padding if mask is None else mask + padding
    return mask


def _one_more_key(
    k: Tensor, v: Tensor, mask: Tensor | None, key: Tensor, value: Tensor
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Add a position that no mask hides."""
    batch, heads, _, width = k.shape
    key, value = (x.reshape(heads, 1, width).expand(batch, heads, 1, width) for x in (key, value))
    return cat([k, key], 2), cat([v, value], 2), None if mask is None else F.pad(mask, (0, 1))
