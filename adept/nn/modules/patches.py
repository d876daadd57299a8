"""Layers that cut images into patches, and add patches back into images."""

from __future__ import annotations

from adept.nn import functional as F
from adept.nn.modules.module import Module
from adept.tensors.arguments import Sizes
from adept.tensors.tensor import Tensor

__all__ = ["Fold", "Unfold"]


class _Patches(Module):
    _repr_format = (
        "kernel_size={kernel_size}, dilation={dilation}, padding={padding}, stride={stride}"
    )

    def __init__(
        self, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation = kernel_size, dilation
        self.padding, self.stride = padding, stride


class Unfold(_Patches):
    """Each window of (batch, channels, height, width) as a column: (batch, values, windows)."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class Fold(_Patches):
    """Puts `Unfold`'s columns back in an image of `output_size`, adding where they overlap."""

    _repr_format = "output_size={output_size}, " + _Patches._repr_format

    def __init__(
        self,
        output_size: Sizes,
        kernel_size: Sizes,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        stride: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, dilation, padding, stride)
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.dilation, self.padding, self.stride
        return F.fold(input, self.output_size, *window)
