"""Moving tensors to the GPU, and exchanging them with other array libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.devices import CPU, Device, DeviceLike

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__: list[str] = []


def cuda(self: Tensor, device: DeviceLike | None = None, non_blocking: bool = False) -> Tensor:
    """The tensor on a GPU; by default, the current one. Gradients flow back through it."""
    target = Device("cuda" if device is None else device)
    if target is CPU:
        raise RuntimeError("cuda() moves a tensor to a GPU. Use .cpu() to move it to the CPU.")
    return self.to(target)


class PlacementMethods:
    __slots__ = ()

    _device: Device

    cuda = cuda

    @property
    def is_cuda(self) -> bool:
        """Whether the tensor is on a GPU."""
        return self._device is not CPU

    @property
    def is_cpu(self) -> bool:
        """Whether the tensor is in host memory."""
        return self._device is CPU

    def get_device(self) -> int:
        """The index of the tensor's GPU, or -1 on the CPU."""
        return -1 if self._device.index is None else self._device.index
