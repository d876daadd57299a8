"""Layers that normalize each channel over the batch."""

from __future__ import annotations

from typing import ClassVar

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType, int64
from adept.graph.state import local, unobserved
from adept.nn import functional as F, init
from adept.nn.modules.normalization import Norm
from adept.tensors.creation.filled import ones, zeros
from adept.tensors.tensor import Tensor

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class ChannelNorm(Norm):
    """A norm of each channel, which may keep running statistics for use in eval."""

    _layouts: ClassVar[dict[int, str]]  # by the input's number of dimensions
    _version = 2  # as in PyTorch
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

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._layouts:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(self._layouts.values())}, "
                f"but got shape {tuple(input.shape)}."
            )


class _BatchNorm(ChannelNorm):  # programs look for this name, to treat all three alike
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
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
