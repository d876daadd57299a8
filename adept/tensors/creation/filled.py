"""Making tensors from data, and from a shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from adept.backend.devices import DeviceLike, resolve_device
from adept.backend.dtypes import DType, check_dtype, get_default_dtype, scalar_dtype
from adept.ops.conversion import Rewrap
from adept.tensors.arguments import Sizes, sizes
from adept.tensors.core import TensorCore, new_leaf
from adept.tensors.dispatch import apply
from adept.tensors.ingest import host_array

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def tensor(
    data: Any,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A new leaf with a copy of `data`: a number, nested lists, a NumPy array or a tensor."""
    dtype = None if dtype is None else check_dtype(dtype)
    if isinstance(data, TensorCore):
        return apply(Rewrap(), data).to(device, dtype).requires_grad_(requires_grad)
    target = resolve_device(device)
    return new_leaf(target.backend.upload(host_array(data, dtype)), target, requires_grad)


def full(
    size: Sizes,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of shape `size`, filled with one number."""
    shape, target = sizes([size]), resolve_device(device)
    kind = scalar_dtype(fill_value) if dtype is None else check_dtype(dtype)
    array = target.backend.run(lambda xp: xp.full(shape, fill_value, dtype=kind.numpy))
    return new_leaf(array, target, requires_grad)


def zeros(
    *size: Sizes,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    dtype = dtype or get_default_dtype()
    return full(sizes(size), 0, dtype=dtype, device=device, requires_grad=requires_grad)


def ones(
    *size: Sizes,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of ones."""
    dtype = dtype or get_default_dtype()
    return full(sizes(size), 1, dtype=dtype, device=device, requires_grad=requires_grad)


def new_full(
    self: Tensor,
    size: Sizes,
    fill_value: float,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor filled with one number, by default of this one's dtype and device."""
    device = self._device if device is None else device
    return full(
        size, fill_value, dtype=dtype or self.dtype, device=device, requires_grad=requires_grad
    )


class FilledMethods:
    __slots__ = ()

    new_full = new_full
