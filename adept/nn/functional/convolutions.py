"""Convolutions and their transposes. The input may leave out the batch dimension N."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.nn.functional.arguments import (
    by_dimensions,
    check_shapes,
    check_spatial,
    check_tensors,
    per_dimension,
)
from adept.ops.layers.convolution import CONV, CONV_TRANSPOSE
from adept.tensors.arguments import Sizes
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _conv(
    count: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, C / groups, *kernel) over an input (N, C, SIZES).

    `padding` is the number of zeros at each end, "valid" for none, or "same" to keep the size.
    """
    kind = CONV[count]
    stride, dilation, spans = _window(kind.name, count, input, weight, stride, dilation, groups)
    _check_channels(kind.name, input, weight, weight.shape[1] * groups)
    check_shapes(kind.name, weight.shape[:1], bias=bias)
    size = tuple(input.shape[-count:])
    if padding == "same":
        if max(stride) > 1:
            raise RuntimeError('padding="same" needs a stride of 1. Give the padding as a number.')
        before = tuple((span - 1) // 2 for span in spans)
        return apply(kind(stride, before, dilation, groups, size), input, weight, bias)
    if isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f'padding must be "valid", "same" or numbers, not {padding!r}.')
    before = per_dimension("padding", 0 if isinstance(padding, str) else padding, count, 0)
    padded = tuple(length + 2 * width for length, width in zip(size, before))
    size = tuple((length - span) // step + 1 for length, span, step in zip(padded, spans, stride))
    if min(size) < 1:
        raise ShapeError(
            f"{kind.name} has a kernel that spans {spans}, more than the padded input's {padded}."
        )
    return apply(kind(stride, before, dilation, groups, size), input, weight, bias)


def _conv_transpose(
    count: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """A convolution's transpose, for an input (N, C, SIZES) and filters (C, out / groups, ...).

    `padding` trims each end of the result, and `output_padding` lengthens its far end.
    """
    kind = CONV_TRANSPOSE[count]
    stride, dilation, spans = _window(kind.name, count, input, weight, stride, dilation, groups)
    _check_channels(kind.name, input, weight, weight.shape[0])
    check_shapes(kind.name, (weight.shape[1] * groups,), bias=bias)
    padding = per_dimension("padding", padding, count, 0)
    extras = per_dimension("output_padding", output_padding, count, 0)
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, stride, dilation)):
        raise RuntimeError(f"output_padding {extras} must be below the stride or the dilation.")
    size = tuple(
        (length - 1) * step + span - 2 * width + extra
        for length, step, span, width, extra in zip(
            input.shape[-count:], stride, spans, padding, extras
        )
    )
    if min(size) < 1:
        raise ShapeError(f"{kind.name} with padding {padding} would give a result of size {size}.")
    return apply(kind(stride, padding, dilation, groups, size), input, weight, bias)


conv1d, conv2d, conv3d = (by_dimensions(_conv, n) for n in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = (
    by_dimensions(_conv_transpose, n) for n in (1, 2, 3)
)


def _window(
    function: str,
    count: int,
    input: Tensor,
    weight: Tensor,
    stride: Sizes,
    dilation: Sizes,
    groups: int,
) -> tuple[Shape, Shape, Shape]:
    """The stride, the dilation and the length that the kernel spans, for each dimension."""
    check_spatial(function, input, count)
    check_tensors(function, weight=weight)
    if weight.ndim != count + 2 or 0 in weight.shape[2:]:
        raise ShapeError(
            f"{function} needs a weight with two dimensions of channels and {count} of kernel, "
            f"but got {tuple(weight.shape)}."
        )
    if groups < 1 or weight.shape[0] % groups:
        raise ShapeError(f"{function} cannot split {weight.shape[0]} filters into {groups} groups.")
    dilation = per_dimension("dilation", dilation, count, 1)
    spans = tuple((length - 1) * gap + 1 for length, gap in zip(weight.shape[2:], dilation))
    return per_dimension("stride", stride, count, 1), dilation, spans


def _check_channels(function: str, input: Tensor, weight: Tensor, expected: int) -> None:
    channels = input.shape[1 - weight.ndim]
    if channels != expected:
        raise ShapeError(
            f"{function} with a weight of shape {tuple(weight.shape)} needs {expected} input "
            f"channels, but the input of shape {tuple(input.shape)} has {channels}."
        )
