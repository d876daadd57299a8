"""Layers that slide learned filters along a sequence or across an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.nn import functional as F
from adept.nn.modules.linear import reset_affine
from adept.nn.modules.module import Module
from adept.nn.modules.sizes import repeated
from adept.nn.parameter import new_parameter
from adept.tensors.arguments import Sizes
from adept.tensors.tensor import Tensor

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _Filters(Module):
    _dims: ClassVar[int]
    _transposed: ClassVar[bool] = False
    _repr_format = "{in_channels}, {out_channels}, kernel_size={kernel_size}, stride={stride}"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide both in_channels={in_channels} "
                f"and out_channels={out_channels}."
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f"padding_mode is 'zeros', 'reflect', 'replicate' or 'circular', "
                f"not {padding_mode!r}."
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = repeated(kernel_size, self._dims)
        self.stride, self.dilation = repeated(stride, self._dims), repeated(dilation, self._dims)
        self.padding: Any = padding if isinstance(padding, str) else repeated(padding, self._dims)
        self.output_padding = (0,) * self._dims
        self.groups, self.padding_mode = groups, padding_mode
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"padding takes sizes, 'same' or 'valid', not {padding!r}.")
        if padding == "same" and set(self.stride) != {1}:
            raise ValueError("padding='same' needs a stride of 1.")
        self.weight = new_parameter(*self._weight_shape(), device=device, dtype=dtype)
        self.register_parameter(
            "bias", new_parameter(out_channels, device=device, dtype=dtype) if bias else None
        )
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        rows, columns = (self.in_channels, self.out_channels)[:: 1 if self._transposed else -1]
        return rows, columns // self.groups, *self.kernel_size

    def reset_parameters(self) -> None:
        """Draw the weight and bias afresh, evenly from ±1/√(fan in)."""
        reset_affine(self.weight, self.bias)

    def _spans(self) -> list[int]:
        """The distance from a filter's first element to its last."""
        return [step * (size - 1) for step, size in zip(self.dilation, self.kernel_size)]

    def _padded(self, input: Tensor) -> tuple[Tensor, Any]:
        """The input, and the zeros that the convolution has yet to add to it."""
        if self.padding_mode == "zeros" or self.padding == "valid":
            return input, self.padding
        totals = self._spans() if self.padding == "same" else [2 * each for each in self.padding]
        sides = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
        return F.pad(input, sides, mode=self.padding_mode), 0

    def extra_repr(self) -> str:
        none, one = (0,) * self._dims, (1,) * self._dims
        return (
            super().extra_repr()
            + self._changed(padding=none, dilation=one, output_padding=none, groups=1)
            + (", bias=False" if self.bias is None else "")
            + self._changed(padding_mode="zeros")
        )


class _Convolution(_Filters):
    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses call it with a weight of their own."""
        input, padding = self._padded(input)
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._dims - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Convolution):
    """Convolution of (batch, in_channels, length) into (batch, out_channels, new length)."""

    _dims = 1


class Conv2d(_Convolution):
    """Convolution of (batch, in_channels, height, width) into out_channels feature maps."""

    _dims = 2


class Conv3d(_Convolution):
    """Convolution of volumes: (batch, in_channels, depth, height, width)."""

    _dims = 3


class _TransposedFilters(_Filters):
    _transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(f"{type(self).__name__} pads only with a given number of zeros.")
        sizes = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *sizes, groups, bias, "zeros", device, dtype)
        self.output_padding = repeated(output_padding, self._dims)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            sizes = zip(input.shape[-self._dims :], self.stride, self.padding, self._spans())
            least = [(size - 1) * step - 2 * pad + span + 1 for size, step, pad, span in sizes]
            most = [size + step - 1 for size, step in zip(least, self.stride)]
            extra = tuple(size - low for size, low in zip(output_size[-self._dims :], least))
            fits = all(0 <= more < step for more, step in zip(extra, self.stride))
            if len(extra) != self._dims or not fits:
                raise ValueError(f"output_size must be from {least} to {most}, not {output_size}.")
        spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._dims - 1]
        options = self.stride, self.padding, extra, self.groups, self.dilation
        return spread(input, self.weight, self.bias, *options)


class ConvTranspose1d(_TransposedFilters):
    """The transpose of `Conv1d`: with a stride, it lengthens a sequence."""

    _dims = 1


class ConvTranspose2d(_TransposedFilters):
    """The transpose of `Conv2d`: with a stride, it enlarges an image."""

    _dims = 2


class ConvTranspose3d(_TransposedFilters):
    """The transpose of `Conv3d`: with a stride, it enlarges a volume."""

    _dims = 3
