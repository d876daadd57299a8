"""Moving tensors to the GPU, and sharing them with other array libraries."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from adept.backend.devices import CPU, Device, DeviceLike, resolve_device, transfer
from adept.backend.dlpack import BitsOfBfloat16, flag_as_copied, to_capsule
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.backend.foreign import is_pytorch_tensor
from adept.backend.gpu import discovery
from adept.graph.state import local
from adept.tensors.core import TensorCore, new_leaf
from adept.tensors.formats import MemoryFormat
from adept.tensors.memory.exposed import adopt, can_adopt, expose
from adept.tensors.to_numpy import is_differentiated

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["from_dlpack"]

# DLPack's numbers for kinds of memory.
_HOST, _CUDA, _PINNED_HOST, _CUDA_MANAGED = 1, 2, 3, 13


def cuda(
    self: Tensor,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
    *,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """The tensor on a GPU; by default, the current one. Gradients flow back through it."""
    target = Device("cuda" if device is None else device)
    if target is CPU:
        raise RuntimeError("cuda() moves a tensor to a GPU. Use .cpu() to move it to the CPU.")
    return self.to(target)


def from_dlpack(
    ext_tensor: Any, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor that shares an array of CuPy, NumPy, PyTorch or any library that speaks DLPack.

    It is a copy if `copy` is true, if `device` is another one, or if the array is read-only or
    reversed. With `copy=False` those raise.
    """
    if isinstance(ext_tensor, TensorCore):
        _check_no_gradient(cast("Tensor", ext_tensor))
    return from_foreign(ext_tensor, None, device, copy)


def from_pytorch(item: Any) -> Any:
    """For a tensor of PyTorch's, a leaf with its values, shared if they can be. Else `item`."""
    if not is_pytorch_tensor(item):
        return item
    values = item.detach().resolve_neg()
    stays = values.is_cuda and discovery.count() and not resolve_device(0).simulated
    return from_foreign(values if stays else values.cpu(), None, None, None)


def _check_no_gradient(tensor: Tensor) -> None:
    if is_differentiated(tensor):
        raise BufferError("No gradient would come back through DLPack. Pass tensor.detach().")


def is_gpu_array(data: Any) -> bool:
    """Whether `data` is an array in GPU memory, such as CuPy's."""
    return _speaks_dlpack(data) and data.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)


def from_foreign(
    data: Any, dtype: DType | None, device: DeviceLike | None, copy: bool | None
) -> Tensor:
    """A new leaf from an array that speaks DLPack; by default, on the same device."""
    source = _device_of(data)
    target = source if device is None else resolve_device(device)
    is_tensor, backend = isinstance(data, TensorCore), source._backend
    bits = BitsOfBfloat16(data)
    array = data._live_array() if is_tensor else bits.restored(backend.from_dlpack(bits))
    wanted = (dtype or from_numpy_dtype(array.dtype)).numpy
    if not copy and target is source and wanted == array.dtype and (is_tensor or can_adopt(array)):
        return data.detach() if is_tensor else adopt(array, source)
    if copy is False:
        raise ValueError(
            "This array is read-only, reversed or on another device, so it can only be copied. "
            "Leave out copy=False."
        )
    return new_leaf(transfer(backend.cast(backend.copy(array), wanted), source, target), target)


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


def dlpack_device(self: Tensor) -> tuple[int, int]:
    return (_HOST, 0) if self._device is CPU else (_CUDA, self.get_device())


def dlpack(
    self: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """The tensor's memory, or a copy, for another library's `from_dlpack`."""
    _check_no_gradient(self)
    source = target = self._device
    if dl_device is not None and tuple(dl_device) != dlpack_device(self):
        if dl_device[0] != _HOST:
            raise BufferError("To export a tensor to another GPU, move it there with .to() first.")
        target = CPU
    if target.simulated:
        raise BufferError(
            f"A tensor on {target.label} has no GPU memory to export. Call .cpu() first."
        )
    array = self._live_array()
    for recorder in local.state.recorders:
        recorder.on_escape(self._current_value(), "dlpack")
    if not copy and source is target:
        array = expose(self)
    is_copy = copy or source is not target or not can_adopt(array)
    if is_copy and copy is False:
        raise BufferError(
            "This tensor is expanded, reversed or on another device, so it can only be exported as "
            "a copy. Leave out copy=False."
        )
    if is_copy:
        array = source._backend.copy(array) if source is target else transfer(array, source, target)
    capsule = target._backend.run(
        lambda xp: to_capsule(array, stream=stream, max_version=max_version)
    )
    if is_copy and max_version is not None and max_version[0] >= 1:
        flag_as_copied(capsule)
    return capsule
