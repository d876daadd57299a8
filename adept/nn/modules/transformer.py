"""The encoder and decoder of the original transformer. Masks are `MultiheadAttention`'s."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeAlias

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.state import local
from adept.nn import functional as F, init
from adept.nn.modules.activations import GELU, ReLU
from adept.nn.modules.attention import MultiheadAttention
from adept.nn.modules.containers import ModuleList
from adept.nn.modules.dropout import Dropout
from adept.nn.modules.linear import Linear
from adept.nn.modules.module import Module
from adept.nn.modules.normalization import LayerNorm
from adept.tensors.creation.filled import full
from adept.tensors.tensor import Tensor

__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]  # fmt: skip

Function: TypeAlias = Callable[[Tensor], Tensor]


class _Layer(Module):
    _attentions: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = F.relu,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if isinstance(activation, str) and activation not in ("relu", "gelu"):
            raise RuntimeError(f"activation is 'relu', 'gelu' or a function, not {activation!r}.")
        shared: dict[str, Any] = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._attentions:
            heads = MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared)
            self.add_module(name, heads)
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        self.norm_first = norm_first
        blocks = range(1, len(self._attentions) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **shared))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.activation = getattr(F, activation) if isinstance(activation, str) else activation

    def _residual(
        self, x: Tensor, norm: Function, block: Callable[..., Tensor], *args: Any
    ) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    # The blocks have PyTorch's names and signatures, since subclasses override them.
    def _sa_block(
        self,
        x: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = attn_mask, key_padding_mask, is_causal
        output: Tensor = self.dropout1(_attend(self.self_attn, x, x, *masks))
        return output

    def _ff_block(self, x: Tensor) -> Tensor:
        last_dropout = getattr(self, f"dropout{len(self._attentions) + 1}")
        output: Tensor = last_dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))
        return output


def _attend(
    heads: Module,
    x: Tensor,
    source: Tensor,
    mask: Tensor | None,
    padding: Tensor | None,
    causal: bool,
) -> Tensor:
    masks = {"attn_mask": mask, "key_padding_mask": padding, "is_causal": causal}
    output: Tensor = heads(x, source, source, need_weights=False, **masks)[0]
    return output


class TransformerEncoderLayer(_Layer):
    """Self-attention, then a two-layer network at each position; each is added to its input."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        attend = partial(self._sa_block, is_causal=is_causal)
        x = self._residual(src, self.norm1, attend, src_mask, src_key_padding_mask)
        return self._residual(x, self.norm2, self._ff_block)


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, the encoder's output."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own_masks = tgt_mask, tgt_key_padding_mask, tgt_is_causal
        memory_masks = memory_mask, memory_key_padding_mask, memory_is_causal
        x = self._residual(tgt, self.norm1, self._sa_block, *own_masks)
        x = self._residual(x, self.norm2, self._mha_block, memory, *memory_masks)
        return self._residual(x, self.norm3, self._ff_block)

    def _mha_block(
        self,
        x: Tensor,
        mem: Tensor,
        attn_mask: Tensor | None,
        key_padding_mask: Tensor | None,
        is_causal: bool = False,
    ) -> Tensor:
        masks = attn_mask, key_padding_mask, is_causal
        output: Tensor = self.dropout2(_attend(self.multihead_attn, x, mem, *masks))
        return output


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        super().__init__()
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _through(
        self, x: Tensor, *args: Any, zeroed: Tensor | None = None, **kwargs: Any
    ) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **kwargs)
        x = x if zeroed is None else x.masked_fill(zeroed, 0)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of `encoder_layer`, one after another, then `norm`.

    With `enable_nested_tensor`, PyTorch's inference skips the padding at the ends of sequences, and
    leaves zeros there. So does the result here. `mask_check` changes nothing.
    """

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
        mask_check: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)
        self.enable_nested_tensor = enable_nested_tensor
        self.use_nested_tensor = enable_nested_tensor and _can_skip_padding(encoder_layer)

    def forward(
        self,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        masks = {"src_mask": mask, "src_key_padding_mask": src_key_padding_mask}
        zeroed = self._skipped(src, src_key_padding_mask) if mask is None else None
        return self._through(src, **masks, is_causal=bool(is_causal), zeroed=zeroed)

    def _skipped(self, src: Tensor, padding: Tensor | None) -> Tensor | None:
        """The positions that PyTorch's inference leaves out, if it takes that path."""
        if not self.use_nested_tensor or padding is None or self.layers[0].training:
            return None
        if src.ndim != 3 or padding.ndim != 2 or "cuda" in local.state.autocast.enabled:
            return None
        tensors = src, *self.layers[0].parameters()
        if local.state.grad_enabled and any(each._wants_gradient() for each in tensors):
            return None
        padded = padding.bool()
        has_gaps = ((padded.cumsum(1) > 0) & ~padded).any()
        return (padded & ~has_gaps).unsqueeze(-1)


def _can_skip_padding(layer: Module) -> bool:
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first:
        return False
    heads, activation = layer.self_attn, layer.activation
    return (
        isinstance(heads, MultiheadAttention)
        and heads.batch_first
        and heads.in_proj_bias is not None
        and heads.num_heads % 2 == 0
        and (activation in (F.relu, F.gelu) or isinstance(activation, ReLU | GELU))
    )


class TransformerDecoder(_Stack):
    """Copies of `decoder_layer`, one after another, then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self._through(tgt, memory, *masks, bool(tgt_is_causal), memory_is_causal)


class Transformer(Module):
    """An encoder for `src`, and a decoder for `tgt` that attends to its output."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Function = F.relu,
        custom_encoder: Module | None = None,
        custom_decoder: Module | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        layer = (
            d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first,
            norm_first, bias, device, dtype,
        )  # fmt: skip
        norm = LayerNorm(d_model, layer_norm_eps, True, bias, device, dtype)
        self.encoder = custom_encoder or TransformerEncoder(
            TransformerEncoderLayer(*layer), num_encoder_layers, norm
        )
        self.decoder = custom_decoder or TransformerDecoder(
            TransformerDecoderLayer(*layer), num_decoder_layers, copy.deepcopy(norm)
        )
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for parameter in self.parameters():
            if parameter.ndim > 1:
                init.xavier_uniform_(parameter)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        output: Tensor = self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)
        return output

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: DeviceLike | None = None, dtype: DType | None = None
    ) -> Tensor:
        """The causal mask: −inf where a position would see a later one, and 0 elsewhere."""
        return full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
