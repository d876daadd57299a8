"""Making tensors from numbers that exist already."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend import dtypes
from adept.backend.base import HostArray
from adept.backend.devices import CPU, DeviceLike, resolve_device
from adept.backend.dtypes import DType, check_dtype, from_numpy_dtype, is_real
from adept.backend.foreign import is_pytorch_tensor, type_name
from adept.ops.conversion import Rewrap
from adept.tensors.core import Size, TensorCore
from adept.tensors.creation.filled import zeros
from adept.tensors.creation.leaves import like, uploaded
from adept.tensors.dispatch import apply
from adept.tensors.ingest import check_nothing_masked, host_array
from adept.tensors.memory.exposed import adopt, can_adopt
from adept.tensors.placement import from_foreign, from_pytorch, is_gpu_array

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "as_tensor", "from_numpy", "tensor",
]  # fmt: skip


def tensor(
    data: Any,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested lists, an array or a tensor.

    A tensor, or an array from CuPy, stays on its device unless `device` is given.
    """
    dtype = None if dtype is None else check_dtype(dtype)
    if is_pytorch_tensor(data):
        return from_foreign(from_pytorch(data), dtype, device, True).requires_grad_(requires_grad)
    if isinstance(data, TensorCore):
        return apply(Rewrap(), data).to(device, dtype).requires_grad_(requires_grad)
    if is_gpu_array(data):
        return from_foreign(data, dtype, device, copy=True).requires_grad_(requires_grad)
    return uploaded(host_array(data, dtype), device, requires_grad)


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike | None = None) -> Tensor:
    """`data` as a tensor. A tensor keeps its history, and an array is shared if it can be."""
    data = from_pytorch(data)
    if isinstance(data, TensorCore):
        given: Any = data
        moved: Tensor = given.to(device, dtype)
        return moved
    if is_gpu_array(data):
        return from_foreign(data, dtype, device, copy=None)
    if isinstance(data, np.ndarray) and is_real(data.dtype) and can_adopt(data):
        wanted = from_numpy_dtype(data.dtype) if dtype is None else check_dtype(dtype)
        if resolve_device(device) is CPU and wanted.numpy == data.dtype:
            check_nothing_masked(data)
            return adopt(np.asarray(data), CPU)
    return tensor(data, dtype, device)


def from_numpy(ndarray: HostArray) -> Tensor:
    """A tensor that shares a NumPy array's memory. A read-only or reversed array is copied."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(
            f"from_numpy takes a NumPy array, not {type_name(ndarray, advise=False)}. "
            "Use adept.tensor(...)."
        )
    return as_tensor(ndarray, device=CPU)


def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`, by default of this tensor's dtype and device."""
    return tensor(data, **like(self, dtype, device, requires_grad))


def _from_data_or_sizes(
    name: str, data: tuple[Any, ...], dtype: DType, device: DeviceLike | None
) -> Tensor:
    if data and all(isinstance(size, int | np.integer) for size in data):
        return zeros(*data, dtype=dtype, device=device)
    if len(data) > 1 or (data and isinstance(data[0], float)):
        raise TypeError(f"{name} takes one list or array, or sizes.")
    source = data[0] if data else []
    if isinstance(source, Size):
        return zeros(source, dtype=dtype, device=device)
    return (as_tensor if isinstance(source, TensorCore) else tensor)(source, dtype, device)


def new(self: Tensor, *data: Any, device: DeviceLike | None = None) -> Tensor:
    """A tensor of this one's dtype and device: `new(2, 3)` is zeros, `new([2, 3])` holds 2 and 3.

    This is the older spelling of `new_zeros` and `new_tensor`.
    """
    device = self._device if device is None else device
    return _from_data_or_sizes("new", data, self.dtype, device)


class TensorType(type):
    """The older spelling of a dtype, such as `FloatTensor`: call it, or test with `isinstance`."""

    dtype: DType

    def __call__(cls, *data: Any) -> Tensor:
        return _from_data_or_sizes(cls.__name__, data, cls.dtype, CPU)

    def __instancecheck__(cls, other: object) -> bool:
        on_cpu = isinstance(other, TensorCore) and other._device is CPU
        return on_cpu and getattr(other, "dtype", None) is cls.dtype


def _tensor_type(name: str, dtype: DType) -> TensorType:
    doc = f"A {dtype.name} tensor on the CPU, from a list, an array or sizes."
    return TensorType(name, (), {"dtype": dtype, "__doc__": doc, "__module__": "adept"})


BoolTensor = _tensor_type("BoolTensor", dtypes.bool_)
ByteTensor = _tensor_type("ByteTensor", dtypes.uint8)
CharTensor = _tensor_type("CharTensor", dtypes.int8)
ShortTensor = _tensor_type("ShortTensor", dtypes.int16)
IntTensor = _tensor_type("IntTensor", dtypes.int32)
LongTensor = _tensor_type("LongTensor", dtypes.int64)
HalfTensor = _tensor_type("HalfTensor", dtypes.float16)
BFloat16Tensor = _tensor_type("BFloat16Tensor", dtypes.bfloat16)
FloatTensor = _tensor_type("FloatTensor", dtypes.float32)
DoubleTensor = _tensor_type("DoubleTensor", dtypes.float64)
