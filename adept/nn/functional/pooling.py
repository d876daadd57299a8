"""Pooling. The input may leave out the batch dimension N."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.nn.functional.arguments import check_spatial, per_dimension
from adept.ops.layers import average_pooling as averages, max_pooling as maxima
from adept.tensors.arguments import Sizes
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

OutputSize: TypeAlias = int | Sequence[int | None]
Pooled: TypeAlias = Any  # a tensor, or with `return_indices` a pair of them


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    """The largest element in each window of (N, C, L). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `return_indices` also gives the flat position
    of each maximum within its channel.
    """
    window = _window("max_pool1d", 1, input, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(maxima.MaxPool1d(*window), input, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    """The largest element in each window of (N, C, H, W). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `return_indices` also gives the flat position
    of each maximum within its channel.
    """
    window = _window("max_pool2d", 2, input, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(maxima.MaxPool2d(*window), input, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Pooled:
    """The largest element in each window of (N, C, D, H, W). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `return_indices` also gives the flat position
    of each maximum within its channel.
    """
    window = _window("max_pool3d", 3, input, kernel_size, stride, padding, dilation, ceil_mode)
    return _maxima(maxima.MaxPool3d(*window), input, return_indices)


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


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, H, W). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `count_include_pad` counts padding as zeros.
    """
    window = _window("avg_pool2d", 2, input, kernel_size, stride, padding, 1, ceil_mode)
    return apply(
        averages.AvgPool2d(*window[:4], count_include_pad, _divisor(divisor_override)), input
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of (N, C, D, H, W). By default windows do not overlap.

    `ceil_mode` keeps a last window that overhangs. `count_include_pad` counts padding as zeros.
    """
    window = _window("avg_pool3d", 3, input, kernel_size, stride, padding, 1, ceil_mode)
    return apply(
        averages.AvgPool3d(*window[:4], count_include_pad, _divisor(divisor_override)), input
    )


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Pooled:
    """`max_pool1d`, with windows chosen so that the result has `output_size`."""
    size = _output_size("adaptive_max_pool1d", 1, input, output_size)
    return _maxima(maxima.AdaptiveMaxPool1d(size), input, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Pooled:
    """`max_pool2d`, with windows chosen so that the result has `output_size`."""
    size = _output_size("adaptive_max_pool2d", 2, input, output_size)
    return _maxima(maxima.AdaptiveMaxPool2d(size), input, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`avg_pool1d`, with windows chosen so that the result has `output_size`."""
    size = _output_size("adaptive_avg_pool1d", 1, input, output_size)
    return apply(averages.AdaptiveAvgPool1d(size), input)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`avg_pool2d`, with windows chosen so that the result has `output_size`."""
    size = _output_size("adaptive_avg_pool2d", 2, input, output_size)
    return apply(averages.AdaptiveAvgPool2d(size), input)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """`avg_pool3d`, with windows chosen so that the result has `output_size`."""
    size = _output_size("adaptive_avg_pool3d", 3, input, output_size)
    return apply(averages.AdaptiveAvgPool3d(size), input)


def _maxima(op: maxima.MaxPooling, input: Tensor, return_indices: bool) -> Pooled:
    return apply(maxima.MaxPoolWithIndices(op) if return_indices else op, input)


def _divisor(divisor_override: int | None) -> int | None:
    if divisor_override == 0:
        raise RuntimeError("divisor_override cannot be 0.")
    return divisor_override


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
