"""Between PyTorch's tensors and NumPy's arrays.

`Tensor.numpy` would not do: it fixes the size of the tensor's memory for good, which the user's
program could notice.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from adept.backend.base import HostArray, Shape
from adept.backend.dtypes import bfloat16

_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
NUMPY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
NUMPY_DTYPES[torch.bfloat16] = bfloat16.numpy
TORCH_DTYPES = {ours: theirs for theirs, ours in NUMPY_DTYPES.items()}

_MOST_MADE_DENSE = 1 << 22  # elements


class Kind(NamedTuple):
    """What a Value needs to know of an array."""

    shape: Shape
    dtype: np.dtype[Any]


def _shown_dtype(dtype: Any) -> Any:
    """For one that adept lacks, such as float8, a wider one that holds the same numbers."""
    dtype = dtype.to_real() if dtype.is_complex else dtype
    if dtype in NUMPY_DTYPES:
        return dtype
    return torch.float32 if dtype.is_floating_point else torch.int64


def kind_of(like: Any) -> Kind:
    """Of a tensor, or of a node's description of one. A complex number is shown as a pair."""
    try:
        shape = tuple(map(int, like.shape))
    except (RuntimeError, TypeError, AttributeError):  # nested tensors have none
        shape = ()
    return Kind(shape + (2,) * like.dtype.is_complex, NUMPY_DTYPES[_shown_dtype(like.dtype)])


def has_memory(tensor: Any) -> bool:
    """Whether its elements lie in a storage of its own, as those of ordinary tensors do."""
    try:
        return tensor.data_ptr() != 0 and not (tensor.is_nested or tensor.is_quantized)
    except RuntimeError:
        return False


def readable(tensor: Any) -> Any:
    """Its numbers in an ordinary tensor of `kind_of` it, with no history; or None."""
    if not has_memory(tensor):
        is_sparse = "sparse" in str(tensor.layout) and tensor.numel() <= _MOST_MADE_DENSE
        if not (is_sparse or (type(tensor) is torch.Tensor and tensor.numel() == 0)):
            return None
        tensor = tensor.detach().to_dense()
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype not in NUMPY_DTYPES:
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        tensor = tensor.to(_shown_dtype(tensor.dtype))
    return tensor


def host_view(tensor: Any) -> HostArray:
    """The same memory as a `readable` tensor on the CPU."""
    if tensor.dtype is torch.bfloat16:
        return np.from_dlpack(tensor.view(torch.int16)).view(bfloat16.numpy)
    return np.from_dlpack(tensor)


def from_host(array: HostArray, order: Literal["C", "K"] = "C") -> Any:
    """A tensor with a copy of these numbers."""
    own = np.array(array, order=order)
    if own.dtype == bfloat16.numpy:
        return torch.from_numpy(own.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(own)


def copy_of(tensor: Any) -> Any:
    """Of a `readable` one. NumPy asks for huge pages, which take half as long to fill."""
    return from_host(host_view(tensor), "K") if tensor.is_cpu else tensor.clone()
