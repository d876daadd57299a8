"""Tensors as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from adept.backend import dtypes
from adept.backend.devices import CPU

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def describe(tensor: Tensor) -> str:
    host = tensor._device.backend.download(tensor._read())
    parts = [np.array2string(host, separator=", ", precision=4, prefix="tensor(")]
    if tensor._device is not CPU:
        parts.append(f"device={tensor._device.label!r}")
    if tensor.dtype not in (dtypes.get_default_dtype(), dtypes.int64, dtypes.bool_):
        parts.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        parts.append(f"grad_fn={tensor.grad_fn!r}")
    elif tensor.requires_grad:
        parts.append("requires_grad=True")
    return f"tensor({', '.join(parts)})"
