"""Layers that rescale the activations of each sample by itself."""

from __future__ import annotations

from adept.backend.base import Shape
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.nn import functional as F, init
from adept.nn.modules.module import Module
from adept.nn.modules.sizes import repeated
from adept.nn.parameter import new_parameter
from adept.tensors.arguments import Sizes
from adept.tensors.tensor import Tensor

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class Norm(Module):
    """A layer with a `weight` that scales and a `bias` that shifts, if they are `wanted`."""

    def __init__(
        self, shape: Shape, device: DeviceLike | None, dtype: DType | None, **wanted: bool
    ) -> None:
        super().__init__()
        for name, present in wanted.items():
            parameter = new_parameter(*shape, device=device, dtype=dtype) if present else None
            self.register_parameter(name, parameter)
        Norm.reset_parameters(self)

    def reset_parameters(self) -> None:
        """Set the scale to one and the shift to zero."""
        for name, value in (("weight", 1), ("bias", 0)):
            if self._parameters.get(name) is not None:
                init.constant_(getattr(self, name), value)

    def extra_repr(self) -> str:
        has_bias = self._parameters.get("bias") is not None
        return self._repr_format.format(**vars(self), bias=has_bias)


class LayerNorm(Norm):
    """Gives each sample mean 0 and variance 1 over its last dimensions, `normalized_shape`."""

    _repr_format = (
        "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}, bias={bias}"
    )

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape, affine = repeated(normalized_shape, 1), elementwise_affine
        super().__init__(shape, device, dtype, weight=affine, bias=affine and bias)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Norm):
    """Divides each sample by its root mean square over its last dimensions."""

    _repr_format = "{normalized_shape}, eps={eps}, elementwise_affine={elementwise_affine}"

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        shape = repeated(normalized_shape, 1)
        super().__init__(shape, device, dtype, weight=elementwise_affine)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Norm):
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


class LocalResponseNorm(Module):
    """AlexNet's norm: damps each element by the squares in `size` neighbouring channels."""

    _repr_format = "{size}, alpha={alpha}, beta={beta}, k={k}"

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
