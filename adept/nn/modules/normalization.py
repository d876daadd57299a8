"""Layers that rescale activations, then apply a learned scale and shift."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import ClassVar

from adept.backend.base import Shape
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType, int64
from adept.graph.state import local, unobserved
from adept.nn import functional as F, init
from adept.nn.modules.module import Module
from adept.nn.parameter import new_parameter
from adept.tensors.creation import ones, zeros
from adept.tensors.tensor import Tensor

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    def __init__(
        self, shape: Shape, device: DeviceLike | None, dtype: DType | None, **wanted: bool
    ) -> None:
        super().__init__()
        for name, present in wanted.items():
            parameter = new_parameter(*shape, device=device, dtype=dtype) if present else None
            self.register_parameter(name, parameter)
        _Norm.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Set the scale to one and the shift to zero."""
        for name, value in (("weight", 1), ("bias", 0)):
            if self._parameters.get(name) is not None:
                init.constant_(getattr(self, name), value)

    def extra_repr(self) -> str:
        has_bias = self._parameters.get("bias") is not None
        return self._repr_format.format(**vars(self), bias=has_bias)


def _as_shape(sizes: int | Sequence[int]) -> Shape:
    return tuple(sizes) if isinstance(sizes, Sequence) else (operator.index(sizes),)


class LayerNorm(_Norm):
    """Gives each sample mean 0 and variance 1 over its last dimensions, `normalized_shape`."""

    _repr_format = (
        "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}, bias={bias}"
    )

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape, affine = _as_shape(normalized_shape), elementwise_affine
        super().__init__(shape, device, dtype, weight=affine, bias=affine and bias)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Divides each sample by its root mean square over its last dimensions."""

    _repr_format = "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}"

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape = _as_shape(normalized_shape)
        super().__init__(shape, device, dtype, weight=elementwise_affine)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Gives each sample mean 0 and variance 1 within each group of channels."""

    _repr_format = "{num_groups}, {num_channels}, eps={eps}, affine={affine}, bias={bias}"

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups.")
        super().__init__((num_channels,), device, dtype, weight=affine, bias=affine and bias)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _layouts: ClassVar[dict[int, str]]  # by the input's number of dimensions
    _repr_format = (
        "{num_features}, eps={eps}, momentum={momentum}, affine={affine}, bias={bias}, "
        "track_running_stats={track_running_stats}"
    )

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), device, dtype, weight=affine, bias=affine and bias)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": zeros(num_features, device=device, dtype=dtype),
            "running_var": ones(num_features, device=device, dtype=dtype),
            "num_batches_tracked": zeros((), device=device, dtype=int64),
        }
        for name, buffer in statistics.items():
            self.register_buffer(name, buffer if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_layout(self, input: Tensor) -> None:
        if input.ndim not in self._layouts:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(self._layouts.values())}, "
                f"but got shape {tuple(input.shape)}."
            )

    def forward(self, input: Tensor) -> Tensor:
        self._check_layout(input)
        mean, var, count = self.running_mean, self.running_var, self.num_batches_tracked
        from_batch = self.training or mean is None
        if self.training and not self.track_running_stats:
            mean = var = None
        counts = self.training and mean is not None and not local.state.buffers_frozen
        with unobserved():
            momentum = self.momentum
            if momentum is None:  # a plain average of all the batches
                momentum = 1 / (count.item() + 1) if counts else 0.0
        output = F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if counts:
            with unobserved():
                count.add_(1)
        return output


class BatchNorm1d(_BatchNorm):
    """Gives each feature mean 0 and variance 1 over the batch; in eval, by running averages."""

    _layouts: ClassVar = {2: "(batch, features)", 3: "(batch, features, length)"}


class BatchNorm2d(_BatchNorm):
    """Gives each channel mean 0 and variance 1 over the batch; in eval, by running averages."""

    _layouts: ClassVar = {4: "(batch, channels, height, width)"}


class BatchNorm3d(_BatchNorm):
    """`BatchNorm2d`, for volumes."""

    _layouts: ClassVar = {5: "(batch, channels, depth, height, width)"}
