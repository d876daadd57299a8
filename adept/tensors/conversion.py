"""Changing a tensor's dtype or device, and getting its numbers out."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

from adept.backend import dtypes
from adept.backend.base import HostArray
from adept.backend.devices import CPU, DeviceLike, resolve_device
from adept.backend.dtypes import DType, check_dtype, is_floating
from adept.backend.foreign import refuse_pytorch, type_name
from adept.graph.cuts import note_cut
from adept.graph.op import ShapeError
from adept.ops import conversion as ops
from adept.tensors.arguments import need_tensors
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.formats import MemoryFormat
from adept.tensors.properties import numbered

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["clone", "detach", "is_floating_point", "numel"]


def clone(input: Tensor, *, memory_format: MemoryFormat = None) -> Tensor:
    """A copy that shares no writes with `input`. Gradients flow back through it."""
    return apply(ops.Clone(), input)


def detach(input: Tensor) -> Tensor:
    """A view of the same values through which no gradient flows."""
    return apply(ops.Detach(), input)


def numel(input: Tensor) -> int:
    """The number of elements."""
    need_tensors("numel", input)
    return int(input._array.size)


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is float16, bfloat16, float32 or float64."""
    need_tensors("is_floating_point", input)
    return input.dtype.is_floating_point


def to(
    self: Tensor,
    *targets: DeviceLike | DType | Tensor | type | None,
    device: DeviceLike | None = None,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    device_id: int | None = None,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """The tensor on a device, in a dtype, or both: `to("cuda")`, `to(float64)`, `to(other)`.

    An int after a device is its id, as is `device_id`: `to("cuda", 1)`.
    If nothing changes it is the tensor itself, unless `copy`. Gradients flow back through it.
    `non_blocking` is only ever a permission, and the copy has finished on return.
    """
    flags = []
    for target in targets:
        if isinstance(target, TensorCore):
            device, dtype = target._device, dtypes.from_numpy_dtype(target._array.dtype)
        elif isinstance(target, DType | type):
            dtype = check_dtype(target)
        elif isinstance(target, bool):
            flags.append(target)  # non_blocking, then copy
        elif isinstance(target, int) and device is not None and device_id is None:
            device_id = target
        elif target is not None:
            refuse_pytorch("to", target)
            if device is not None:
                raise TypeError(f"to takes one device, but got {device!r} and {target!r}.")
            device = target
    if len(flags) > 2:
        raise TypeError("to takes two flags at most: non_blocking, then copy.")
    copy = copy or flags[1:] == [True]
    if device_id is not None:
        if device is None:
            raise TypeError("device_id needs a device, as in to('cuda', device_id=1).")
        device = numbered(device, device_id)
    result = self
    if device is not None and resolve_device(device) is not self._device:
        result = apply(ops.Transfer(self._device, resolve_device(device)), result)
    if dtype is not None and check_dtype(dtype).numpy != self._array.dtype:
        cast = ops.Cast(check_dtype(dtype))
        result = apply(cast, result)
        if self._requires_grad and not result._requires_grad:
            note_cut(cast, [self])
    return clone(self) if copy and result is self else result


def cpu(self: Tensor) -> Tensor:
    """The tensor in host memory."""
    return to(self, CPU)


def type_as(self: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`, and on its device."""
    if not isinstance(other, TensorCore):
        raise TypeError(f"type_as takes a tensor, not {type_name(other)}.")
    return to(self, other)


_TYPE_NAMES = {
    dtypes.bool_: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
}


@overload
def type_method(self: Tensor) -> str: ...
@overload
def type_method(self: Tensor, dtype: DType | str, non_blocking: bool = False) -> Tensor: ...
def type_method(self: Tensor, dtype: DType | str | None = None, non_blocking: bool = False) -> Any:
    """The type's name, such as "adept.FloatTensor". Given a dtype or such a name, a cast."""
    if dtype is None:
        return f"adept.{'' if self._device is CPU else 'cuda.'}{_TYPE_NAMES[self.dtype]}"
    if not isinstance(dtype, str):
        on_cpu = isinstance(dtype, type) and hasattr(dtype, "dtype")  # FloatTensor and its kin
        return to(self, device=CPU if on_cpu else None, dtype=dtype)
    for meant, name in _TYPE_NAMES.items():
        if dtype in (f"adept.{name}", f"torch.{name}"):
            return to(self, CPU, meant)
        if dtype in (f"adept.cuda.{name}", f"torch.cuda.{name}"):
            return to(self, "cuda" if self._device is CPU else self._device, meant)
    raise ValueError(f"Unknown tensor type {dtype!r}. Pass a dtype, such as adept.float32.")


def caster(dtype: DType) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return to(self, dtype)

    cast.__doc__ = f"The tensor as {dtype.name}."
    return cast


def to_host(tensor: Tensor, how: str) -> HostArray:
    """The tensor's numbers as a NumPy array, for use now. Recorders hear that they left."""
    array = tensor._live_array()
    if tensor._requires_grad:
        note_cut(how, [tensor])
    tensor._announce_read(how)
    return tensor._device._backend.download(array)


def _only_element(tensor: Tensor, how: str) -> Any:
    if tensor._array.size != 1:
        advice = "Use .any() or .all()" if how == "bool" else "Use .tolist(), or reduce it first"
        # Also a ValueError, which Matplotlib expects from `float(rows)`.
        raise ShapeError(f"A tensor of shape {tensor._array.shape} is not one number. {advice}.")
    return to_host(tensor, how).item()


def item(self: Tensor) -> Any:
    """The one element, as a Python number."""
    return _only_element(self, "item")


def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return to_host(self, "tolist").tolist()


def as_bool(self: Tensor) -> bool:
    return bool(_only_element(self, "bool"))


def as_float(self: Tensor) -> float:
    return float(item(self))


def as_int(self: Tensor) -> int:
    return int(item(self))


def as_index(self: Tensor) -> builtins.int:
    if is_floating(self._array.dtype) or self._array.size != 1:
        raise TypeError("Only an integer tensor with one element can be used as an index.")
    return int(item(self))
