"""The flags in a DLPack capsule, which array libraries give no access to."""

from __future__ import annotations

import ctypes
import types
from typing import Any

import numpy as np

from adept.backend.base import HostArray

_FLAGS_OFFSET, _READ_ONLY, _IS_COPIED = 24, 1, 2  # in a DLManagedTensorVersioned


def _flags(capsule: Any) -> ctypes.c_uint64:
    """It raises ValueError for a capsule from before DLPack 1.0, which has none."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(address + _FLAGS_OFFSET)


def flag_as_copied(capsule: Any) -> None:
    """The array library cannot know that what it exported is a copy of the tensor."""
    _flags(capsule).value |= _IS_COPIED


def to_numpy(source: Any) -> HostArray:
    """`np.from_dlpack`, which before NumPy 2.2.5 makes every array read-only."""
    array = np.from_dlpack(source)
    if array.flags.writeable or not _is_writable(source):
        return array
    interface = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, base=array))


def _is_writable(source: Any) -> bool:
    try:
        capsule = source.__dlpack__(max_version=(1, 0))
        return not _flags(capsule).value & _READ_ONLY
    except (TypeError, ValueError):  # it speaks an older DLPack, which does not say
        return False
