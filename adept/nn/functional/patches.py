"""Cutting images into patches, and adding patches back into images."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.graph.state import unobserved
from adept.nn.functional.arguments import check_spatial, check_tensors, per_dimension
from adept.nn.functional.resizing import pad
from adept.ops.structure.shape import Unfold
from adept.tensors.arguments import Sizes
from adept.tensors.creation.ranges import arange

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """The windows of a convolution over (N, C, H, W), one a column: (N, C·kH·kW, windows)."""
    check_spatial("unfold", input, 2)
    rows, columns = per_dimension("padding", padding, 2, 0)
    padded = pad(input, (columns, columns, rows, rows)) if rows or columns else input
    kernel = per_dimension("kernel_size", kernel_size, 2, 1)
    return _own(_columns(padded, kernel, dilation, stride))


def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Put `unfold`'s columns back in an image of `output_size`. Where they overlap, they add."""
    check_tensors("fold", input=input)
    height, width = per_dimension("output_size", output_size, 2, 1)
    top, left = per_dimension("padding", padding, 2, 0)
    kernel = per_dimension("kernel_size", kernel_size, 2, 1)
    padded = height + 2 * top, width + 2 * left
    with unobserved():
        pixels = arange(math.prod(padded), device=input.device).reshape(1, *padded)
        sources = _columns(pixels, kernel, dilation, stride)
        (area, windows), sources = sources.shape, sources.flatten()
    if input.ndim not in (2, 3) or input.shape[-2] % area or input.shape[-1] != windows:
        raise ShapeError(
            f"fold needs an input (N, C·{area}, {windows}) or (C·{area}, {windows}) for these "
            f"sizes, but got {tuple(input.shape)}."
        )
    channels = *input.shape[:-2], input.shape[-2] // area
    values = input.reshape(*channels, area * windows)
    image = input.new_zeros((*channels, math.prod(padded))).index_add(-1, sources, values)
    return image.unflatten(-1, padded)[..., top : top + height, left : left + width].contiguous()


def _own(columns: Tensor) -> Tensor:
    """For some sizes flattening copies nothing, and leaves a view of the input."""
    alias = columns._alias
    is_view = alias is not None and any(isinstance(op, Unfold) for op in alias.path)
    return columns.clone() if is_view else columns


def _columns(padded: Tensor, kernel: Shape, dilation: Sizes, stride: Sizes) -> Tensor:
    gaps, steps = per_dimension("dilation", dilation, 2, 1), per_dimension("stride", stride, 2, 1)
    spans = tuple((size - 1) * gap + 1 for size, gap in zip(kernel, gaps))
    if any(span > size for span, size in zip(spans, padded.shape[-2:])):
        raise ShapeError(
            f"A window of {spans} does not fit a padded image of {tuple(padded.shape[-2:])}."
        )
    # Each unfold adds a last dimension, so the width is second from the end in its turn.
    windows = padded.unfold(-2, spans[0], steps[0]).unfold(-2, spans[1], steps[1])
    windows = windows[..., :: gaps[0], :: gaps[1]] if max(gaps) > 1 else windows
    return windows.movedim((-2, -1), (-4, -3)).flatten(-2).flatten(-4, -2)
