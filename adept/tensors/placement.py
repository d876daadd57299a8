"""Moving tensors to the GPU, and exchanging them with other array libraries.

Exchange always copies: a write by the other library must not reach an array that a graph holds.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adept.backend.devices import CPU, Device, DeviceLike, resolve_device, transfer
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.graph.state import local
from adept.tensors.core import TensorCore, new_leaf

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["from_dlpack"]

# DLPack's numbers for kinds of memory.
_HOST, _CUDA, _PINNED_HOST, _CUDA_MANAGED = 1, 2, 3, 13


def cuda(self: Tensor, device: DeviceLike | None = None, non_blocking: bool = False) -> Tensor:
    """The tensor on a GPU; by default, the current one. Gradients flow back through it."""
    target = Device("cuda" if device is None else device)
    if target is CPU:
        raise RuntimeError("cuda() moves a tensor to a GPU. Use .cpu() to move it to the CPU.")
    return self.to(target)


def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A copy of an array from CuPy, NumPy, PyTorch, JAX or any library that speaks DLPack.

    It keeps its dtype, and its device unless `device` is given.
    """
    if copy is False:
        raise ValueError("from_dlpack always copies, so it cannot honour copy=False.")
    return from_foreign(ext_tensor, None, device)


def is_gpu_array(data: Any) -> bool:
    """Whether `data` is an array in GPU memory, such as CuPy's."""
    return _speaks_dlpack(data) and data.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)


def from_foreign(
    data: Any, dtype: DType | None, device: DeviceLike | None, requires_grad: bool = False
) -> Tensor:
    """A new leaf with a copy of an array that speaks DLPack; by default, on the same device."""
    source = _device_of(data)
    target = source if device is None else resolve_device(device)
    array = data._held() if isinstance(data, TensorCore) else source._backend.from_dlpack(data)
    array = source._backend.cast(array, (dtype or from_numpy_dtype(array.dtype)).numpy)
    return new_leaf(transfer(array, source, target), target, requires_grad)


def _speaks_dlpack(data: Any) -> bool:
    return hasattr(type(data), "__dlpack_device__")


def _device_of(data: Any) -> Device:
    if not _speaks_dlpack(data):
        raise TypeError(
            f"from_dlpack takes an array with a __dlpack__ method, not {type(data).__name__}. "
            "Pass the array itself rather than a capsule, or use adept.tensor for a list."
        )
    kind, index = data.__dlpack_device__()
    if kind in (_HOST, _PINNED_HOST):
        return CPU
    if kind in (_CUDA, _CUDA_MANAGED):
        return resolve_device(int(index))
    raise BufferError(
        f"This array is on a device that adept does not support (DLPack type {int(kind)}). "
        "Move it to the CPU or an NVIDIA GPU first."
    )


def _dlpack_device(self: Tensor) -> tuple[int, int]:
    return (_HOST, 0) if self._device is CPU else (_CUDA, self.get_device())


def _dlpack(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A copy of the values for another library's `from_dlpack`."""
    if copy is False:
        raise BufferError("A tensor is always exported as a copy, so copy=False cannot be met.")
    source = target = self._device
    if dl_device is not None and tuple(dl_device) != _dlpack_device(self):
        if dl_device[0] != _HOST:
            raise BufferError("To export a tensor to another GPU, move it there with .to() first.")
        target = CPU
    if target.simulated:
        raise BufferError(
            f"A tensor on {target.label} has no GPU memory to export. Call .cpu() first."
        )
    array = self._read()
    for recorder in local.state.recorders:
        recorder.on_escape(self._current(), "dlpack")
    own = source._backend.copy(array) if source is target else transfer(array, source, target)
    return target._backend.run(lambda xp: own.__dlpack__(stream=stream, max_version=max_version))


class PlacementMethods:
    __slots__ = ()

    _device: Device

    cuda = cuda
    __dlpack__ = _dlpack
    __dlpack_device__ = _dlpack_device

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
