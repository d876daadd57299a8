"""Pooling. The input may leave out the batch dimension N."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.nn.functional.arguments import by_dimensions, check_spatial, per_dimension
from adept.ops.layers import average_pooling as averages, max_pooling as maxima
from adept.tensors.arguments import Sizes
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

OutputSize: TypeAlias = int | Sequence[int | None]
Pooled: TypeAlias = Any  # a tensor, or with `return_indices` a pair of them


def _max_pool(
    count: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    """The largest element in each window of (N, C, SIZES). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `return_indices` also gives the flat position
    of each maximum within its channel.
    """
    kind = (maxima.MaxPool1d, maxima.MaxPool2d, maxima.MaxPool3d)[count - 1]
    window = _window(kind.name, count, input, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(kind(*window), input, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window of (N, C, L). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `count_include_pad` counts padding as zeros.
    """
    window = _window("avg_pool1d", 1, input, kernel_size, stride, padding, 1, ceil_mode)
    return apply(averages.AvgPool1d(*window[:4], count_include_pad, None), input)


def _avg_pool(
    count: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, SIZES). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `count_include_pad` counts padding as zeros.
    """
    if divisor_override == 0:
        raise RuntimeError("divisor_override cannot be 0.")
    kind = (averages.AvgPool2d, averages.AvgPool3d)[count - 2]
    window = _window(kind.name, count, input, kernel_size, stride, padding, 1, ceil_mode)
    return apply(kind(*window[:4], count_include_pad, divisor_override), input)


def _adaptive_max_pool(
    count: int, input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Pooled:
    """Maxima of (N, C, SIZES), in windows chosen so that the result has `output_size`."""
    kind = (maxima.AdaptiveMaxPool1d, maxima.AdaptiveMaxPool2d)[count - 1]
    return _maxima(kind(_output_size(kind.name, count, input, output_size)), input, return_indices)


def _adaptive_avg_pool(count: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Means of (N, C, SIZES), in windows chosen so that the result has `output_size`."""
    kinds = averages.AdaptiveAvgPool1d, averages.AdaptiveAvgPool2d, averages.AdaptiveAvgPool3d
    kind = kinds[count - 1]
    return apply(kind(_output_size(kind.name, count, input, output_size)), input)


max_pool1d, max_pool2d, max_pool3d = (by_dimensions(_max_pool, n) for n in (1, 2, 3))
avg_pool2d, avg_pool3d = (by_dimensions(_avg_pool, n) for n in (2, 3))
adaptive_max_pool1d, adaptive_max_pool2d = (by_dimensions(_adaptive_max_pool, n) for n in (1, 2))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (
    by_dimensions(_adaptive_avg_pool, n) for n in (1, 2, 3)
)


def _maxima(op: maxima.MaxPooling, input: Tensor, return_indices: bool) -> Pooled:
    return apply(maxima.MaxPoolWithIndices(op) if return_indices else op, input)


def _window(
    function: str,
    count: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> tuple[Shape, Shape, Shape, Shape, Shape]:
    """The result's size, then the kernel size, stride, padding and dilation."""
    check_spatial(function, input, count)
    kernel = per_dimension("kernel_size", kernel_size, count, 1)
    stride = (
        kernel
        if stride is None or stride in ((), [])
        else per_dimension("stride", stride, count, 1)
    )
    padding = per_dimension("padding", padding, count, 0)
    dilation = per_dimension("dilation", dilation, count, 1)
    size = []
    for length, k, step, width, gap in zip(input.shape[-count:], kernel, stride, padding, dilation):
        if width > k // 2:
            raise RuntimeError(f"padding {padding} must be at most half of kernel_size {kernel}.")
        room = length + 2 * width - (k - 1) * gap - 1
        last = (room + step - 1 if ceil_mode else room) // step
        if ceil_mode and last * step >= length + width:  # it would start beyond the input
            last -= 1
        if last < 0 or (width and gap > length):  # then a window could hold only padding
            raise ShapeError(
                f"{function} cannot fit a window of {kernel} with dilation {dilation} and padding "
                f"{padding} in an input of shape {tuple(input.shape)}."
            )
        size.append(last + 1)
    return tuple(size), kernel, stride, padding, dilation


def _output_size(function: str, count: int, input: Tensor, output_size: OutputSize) -> Shape:
    """None stands for the input's own size."""
    check_spatial(function, input, count)
    if not isinstance(output_size, Sequence):
        return per_dimension("output_size", output_size, count, 1)
    if len(output_size) != count:
        raise RuntimeError(f"{function} needs {count} numbers in output_size, not {output_size}.")
    size = [own if n is None else n for n, own in zip(output_size, input.shape[-count:])]
    return per_dimension("output_size", size, count, 1)
