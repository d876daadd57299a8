"""The ONNX forms of activations, normalisation and the other simple layers."""

from __future__ import annotations

import math

import numpy as np

from adept.ops.layers import activations, embedding, gelu, linear, normalization, padding, pixels
from adept.programs.onnx.forms.lookup import form, register
from adept.programs.onnx.wires import Wire


@form.register
def _leaky_relu(op: activations.LeakyRelu, x: Wire) -> Wire:
    if x.dtype == "float32":  # an attribute has no more digits than that
        return x.op("LeakyRelu", alpha=float(op.negative_slope))
    return (x > 0).where(x, x * op.negative_slope)


@form.register
def _softplus(op: activations.Softplus, x: Wire) -> Wire:
    scaled = x * op.beta
    return (scaled > op.threshold).where(x, (-scaled).log_sigmoid() / -op.beta)


@form.register
def _glu(op: activations.Glu, x: Wire) -> Wire:
    half = x.ox.shape[op.dim]
    return x.part(op.dim, 0, half) * x.part(op.dim, half, None).op("Sigmoid")


@form.register
def _embedding_backward(op: embedding.EmbeddingBackward, rows: Wire, ids: Wire) -> Wire:
    rows = rows.reshape([ids.size, rows.shape[-1]])
    ids = ids.reshape([ids.size, 1]).expand(rows.shape)
    return rows.full(rows.ox.shape, 0).put_along(ids, rows, 0, "add")


@form.register
def _gelu(op: gelu.Gelu, x: Wire) -> tuple[Wire, Wire]:
    cdf = 0.5 * ((x / math.sqrt(2)).op("Erf") + 1)
    return x * cdf, cdf


@form.register
def _tanh_gelu(op: gelu.TanhGelu, x: Wire) -> tuple[Wire, Wire]:
    cubic, linear = gelu.TANH_FORM
    cdf = (x * (-cubic * (x * x) - linear)).op("Sigmoid")
    return x * cdf, cdf


@form.register
def _linear(op: linear.Linear, x: Wire, weight: Wire, bias: Wire | None) -> Wire:
    if x.ndim == weight.ndim == 2 and x.is_float and x.size:
        return x.op("Gemm", weight, bias, transB=1)
    out = x @ weight.moveaxis(0, -1)
    return out if bias is None else out + bias


def _affine(x: Wire, weight: Wire | None, bias: Wire | None, trailing: int) -> Wire:
    if weight is not None:
        x = x * weight.cast(x.dtype)[(..., *[None] * trailing)]
    return x if bias is None else x + bias.cast(x.dtype)[(..., *[None] * trailing)]


@form.register
def _normalization(
    op: normalization.Normalization, x: Wire, weight: Wire | None, bias: Wire | None
) -> tuple[Wire, ...]:
    grouped = x.reshape(op.grouped(np.broadcast_to(0, x.shape)).shape)
    dims = op.dims(grouped.ndim)
    mean = grouped.mean(dims) if op.centers else None
    centered = grouped if mean is None else grouped - mean
    variance = (centered * centered).mean(dims)
    inv_std = 1 / (variance + op.eps).sqrt()
    out = _affine((centered * inv_std).reshape(x.shape), weight, bias, _trailing(op, x))
    mean = variance.full(variance.shape, 0) if mean is None else mean
    return (out, mean, inv_std, variance)[: 1 + len(op.caches)]


def _trailing(op: normalization.Normalization, x: Wire) -> int:
    """How many dimensions of `x` come after those of the weight."""
    return 0 if isinstance(op, normalization.LayerNorm) else x.ndim - 2


@form.register
def _normalization_backward(
    op: normalization.NormalizationBackward,
    g: Wire,
    x: Wire,
    weight: Wire | None,
    mean: Wire,
    inv_std: Wire,
) -> tuple[Wire, ...]:
    norm, inv_std = op.norm, inv_std.cast(g.dtype)
    shape = norm.grouped(np.broadcast_to(0, x.shape)).shape
    dims, others = norm.dims(len(shape)), norm.other_dims(x.ndim)
    normalized = (x.reshape(shape) - mean.cast(g.dtype)) * inv_std
    h = _affine(g, weight, None, _trailing(norm, x)).reshape(shape)
    out = h - normalized * (h * normalized).mean(dims)
    out = (out - h.mean(dims) if norm.centers else out) * inv_std
    terms = g * normalized.reshape(x.shape), g
    return out.reshape(x.shape), *[each.sum(others) if others else each for each in terms]


@form.register
def _fixed_batch_norm(
    op: normalization.FixedBatchNorm,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    mean: Wire,
    var: Wire,
) -> Wire:
    if weight is not None and bias is not None and x.dtype == "float32":
        return x.op("BatchNormalization", weight, bias, mean, var, epsilon=op.eps)
    centered = _affine(x, None, -mean, x.ndim - 2)
    scale = (1 if weight is None else weight) / (var + op.eps).sqrt()
    return _affine(centered, scale, bias, x.ndim - 2)


@form.register
def _pixel_shuffle(op: pixels.PixelShuffle, x: Wire) -> Wire:
    split, dims, joined = op.with_batch(x.shape)
    return x.reshape(split).transpose(dims).reshape(joined)


register({
    activations.Prelu: lambda op, x, weight: (x > 0).where(x, x * weight),
    activations.Elu: lambda op, x: x.maximum(0) + op.alpha * x.minimum(0).expm1(),
    activations.Selu: lambda op, x: op.scale * form.dispatch(activations.Elu)(op, x),
    activations.Hardtanh: lambda op, x: x.maximum(op.min_val).minimum(op.max_val),
    activations.Silu: lambda op, x: x * x.op("Sigmoid"),
    activations.Hardswish: lambda op, x: x * ((x + 3).maximum(0).minimum(6) / 6),
    activations.Mish: lambda op, x: x * (-(-x).log_sigmoid()).op("Tanh"),
    activations.LogSigmoid: lambda op, x: x.log_sigmoid(),
    activations.Dropout: lambda op, x, mask: x * mask.cast(x.dtype) * op.scale,
    embedding.Embedding: lambda op, weight, ids: weight.take(ids),
    embedding.OneHot: lambda op, ids:
        ids.cast("int64")[..., None].eq(ids.ox.positions((op.num_classes,))),
    gelu.GeluBackward: lambda op, g, x, cdf:
        g * (cdf + x * (x * x * -0.5).exp() * gelu.DENSITY_AT_0),
    padding.ConstantPad: lambda op, x: x.padded(op.widths, op.value),
})  # fmt: skip
