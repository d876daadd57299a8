"""Layers that normalize each channel of each sample by itself."""

from __future__ import annotations

from typing import ClassVar

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.nn import functional as F
from adept.nn.modules.batchnorm import ChannelNorm
from adept.tensors.tensor import Tensor

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(ChannelNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        single = input.ndim == min(self._layouts)
        output = F.instance_norm(
            input.unsqueeze(0) if single else input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output.squeeze(0) if single else output


class InstanceNorm1d(_InstanceNorm):
    """Gives each channel of each sequence mean 0 and variance 1."""

    _layouts: ClassVar = {2: "(channels, length)", 3: "(batch, channels, length)"}


class InstanceNorm2d(_InstanceNorm):
    """Gives each channel of each image mean 0 and variance 1."""

    _layouts: ClassVar = {3: "(channels, height, width)", 4: "(batch, channels, height, width)"}


class InstanceNorm3d(_InstanceNorm):
    """`InstanceNorm2d`, for volumes."""

    _layouts: ClassVar = {
        4: "(channels, depth, height, width)",
        5: "(batch, channels, depth, height, width)",
    }
