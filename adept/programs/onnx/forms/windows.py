"""The ONNX forms of convolution, pooling and resampling."""

from __future__ import annotations

import math

import numpy as np

from adept.backend.base import Shape
from adept.ops.layers import average_pooling, convolution, max_pooling, resampling
from adept.programs.onnx.forms.lookup import form, register
from adept.programs.onnx.wires import Wire


@form.register
def _adaptive_avg_pool2d(op: average_pooling.AdaptiveAvgPool2d, x: Wire) -> Wire:
    if set(op.size) == {1}:  # with no table of windows, so the input may have any size
        return x.mean(range(x.ndim - len(op.size), x.ndim))
    return _resampling(op, x)


def _conv(op: convolution.Sliding, x: Wire, weight: Wire, bias: Wire | None = None) -> Wire:
    """Of a batch."""
    after, extra = [], []
    for length, count, kernel, stride, before, dilation in zip(
        x.shape[2:], op.size, weight.shape[2:], op.stride, op.padding, op.dilation
    ):
        needed = (count - 1) * stride + (kernel - 1) * dilation + 1 - length - before
        after.append(before if needed <= before < needed + stride else max(needed, 0))
        extra.append((0, -((after[-1] - needed) // stride)))
    window = {"strides": op.stride, "dilations": op.dilation, "pads": [*op.padding, *after]}
    return x.op("Conv", weight, bias, group=op.groups, **window).padded(extra)


@form.register
def _conv_transpose2d(
    op: convolution.ConvTranspose2d, x: Wire, weight: Wire, bias: Wire | None
) -> Wire:
    window = {"strides": op.stride, "dilations": op.dilation, "group": op.groups}
    whole = _batch(x, len(op.size)).op("ConvTranspose", weight, **window)
    sizes = zip(op.padding, op.size, whole.shape[2:])
    out = whole.padded([(-before, before + size - length) for before, size, length in sizes])
    return out if bias is None else out + bias.reshape([bias.size, *[1] * len(op.size)])


@form.register
def _conv_weight_backward(op: convolution.ConvWeightBackward, x: Wire, g: Wire) -> Wire:
    # A convolution of `x` by `g`, in which samples and channels have changed places.
    x, g = _batch(x, len(op.size)), _batch(g, len(op.size))
    batch, channels, size = x.shape[0], x.shape[1] // op.groups, x.shape[2:]
    x = x.reshape([batch, op.groups, channels, *size]).transpose([2, 1, 0, *range(3, x.ndim + 1)])
    x = x.reshape([channels, op.groups * batch, *size])
    swapped = convolution.Conv2d(op.dilation, op.padding, op.stride, op.groups, op.size)
    return _conv(swapped, x, g.moveaxis(0, 1)).moveaxis(0, 1)


@form.register
def _max_pooling(op: max_pooling.MaxPooling, x: Wire) -> tuple[Wire, Wire]:
    spatial = len(op.size)
    leading, size = x.shape[:-spatial], x.shape[-spatial:]
    coordinates = [
        np.expand_dims(op.windows(dim, n), [a for a in range(2 * spatial) if a % spatial != dim])
        for dim, n in enumerate(size)
    ]
    windows = max_pooling.flat_index(coordinates, size).reshape(math.prod(op.size), -1)
    channels = x.reshape([*leading, math.prod(size)])
    last_nan = isinstance(op, max_pooling.MaxPool2d)
    winners = channels.take(windows, -1).arg("Max", -1, last_nan)[..., 0]
    starts = np.arange(0, windows.size, windows.shape[1])
    indices = x.ox.constant(windows.ravel()).take(winners + starts)
    return channels.take_along(indices, -1), indices


@form.register
def _max_pool2d(op: max_pooling.MaxPool2d, x: Wire) -> tuple[Wire, Wire]:
    best, indices = _max_pooling(op, x)
    fits = all(
        (length + 2 * padding - (kernel - 1) * dilation - 1) // stride + 1 == count
        and padding < kernel
        for length, count, kernel, stride, padding, dilation in zip(
            x.shape[-len(op.size) :], op.size, op.kernel_size, op.stride, op.padding, op.dilation
        )
    )
    if fits and x.is_float:  # then ONNX has an operator for the values
        window = {"strides": op.stride, "dilations": op.dilation, "pads": op.padding * 2}
        best = _batch(x, len(op.size)).op("MaxPool", kernel_shape=op.kernel_size, **window)
    return best, indices


def _channels(op: max_pooling.ByIndices, x: Wire) -> Wire:
    """With its spatial dimensions as one."""
    spatial = len(op.size)
    return x.reshape([*x.shape[:-spatial], math.prod(x.shape[-spatial:])])


@form.register
def _max_pool_backward(op: max_pooling.MaxPoolBackward, g: Wire, indices: Wire) -> Wire:
    zeros = _channels(op, g.full(g.ox.shape, 0))
    return zeros.put_along(_channels(op, indices), _channels(op, g), -1, "add")


def _resample(
    x: Wire, recipes: list[resampling.Recipe], size: Shape, transposed: bool = False
) -> Wire:
    for axis, (recipe, length) in enumerate(zip(recipes, size), x.ndim - len(size)):
        sources, weights, fillers = resampling.source_table(recipe, length, transposed)
        trailing = x.ndim - axis - 1
        x = (x.padded([(0, 1)] + [(0, 0)] * trailing) if fillers else x).take(sources, axis)
        if (weights != 1).any():
            x = x * weights.reshape(*weights.shape, *[1] * trailing).astype(x.dtype)
        x = (x.sum([axis]) if len(sources) > 1 else x)[(*[slice(None)] * axis, 0)]
    return x


@form.register
def _resampling(op: resampling.Resampling, x: Wire) -> Wire:
    recipes = op.recipes()
    return _resample(x, recipes, x.shape[-len(recipes) :])


def _batch(x: Wire, spatial: int) -> Wire:
    """With a batch dimension, which ONNX insists on."""
    return x[None] if x.ndim == spatial + 1 else x


register({
    convolution.Conv2d: lambda op, x, weight, bias:
        _conv(op, _batch(x, len(op.size)), weight, bias),
    max_pooling.MaxPoolWithIndices: lambda op, x: form(op.pooling, x),
    max_pooling.TakeMaxima: lambda op, x, indices:
        _channels(op, x).take_along(_channels(op, indices), -1),
    resampling.ResampleBackward: lambda op, g:
        _resample(g, op.original.recipes(), op.size, transposed=True),
})  # fmt: skip
