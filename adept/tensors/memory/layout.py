"""Where a view's elements would lie in memory, which decides what `view` and writes may do.

Our own arrays' strides say nothing, since they may be shared or broadcast. So a view's path is
followed on a ghost: a contiguous array of bytes that is never read or written.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import HostArray, Shape
from adept.backend.cpu import CpuBackend
from adept.ops.structure.regions import follow
from adept.ops.structure.shape import (
    Expand,
    Reshape,
    Squeeze,
    Strided,
    Transpose,
    Unfold,
    Unsqueeze,
)

if TYPE_CHECKING:
    from adept.tensors.core import TensorCore
    from adept.tensors.memory.storage import Alias, Path


def _ghost(alias: Alias, depth: int | None = None) -> HostArray:
    """The ghost of a tensor, or of what the first `depth` steps of its path lead to."""
    ghost = np.empty(alias.storage.array.shape, dtype=np.bool_)
    followed: HostArray = follow(CpuBackend.xp, ghost, alias.path[:depth])
    return followed


def layout(tensor: TensorCore) -> HostArray | None:
    """An array with the strides that PyTorch would give a view; None for a whole tensor."""
    alias = tensor._alias
    return None if alias is None or not alias.path else _ghost(alias)


def shortcut(shape: Shape, path: Path) -> Path:
    """`path` from a contiguous tensor of `shape`, as one step if that can be written through."""
    if any(type(op) in (Expand, Unfold) for op in path):
        return path
    whole = np.empty(shape, dtype=np.bool_)
    view = follow(CpuBackend.xp, whole, path)
    if not np.may_share_memory(view, whole):
        return path
    return (Strided(view.shape, view.strides, view.ctypes.data - whole.ctypes.data),)


def check_distinct(alias: Alias) -> None:
    """Raise if the path goes through a view in which one element may appear several times."""
    for depth, op in enumerate(alias.path):
        if type(op) is Expand and _ghost(alias, depth + 1).size > _ghost(alias, depth).size:
            raise RuntimeError(
                "An expanded tensor cannot be written to, since several of its elements "
                "are one and the same. Write to a clone()."
            )
        if type(op) is Unfold and op.size != op.step:
            raise RuntimeError(
                "The windows of unfold can be written to only if size equals step. "
                "Write to a clone()."
            )


def depends_on_strides(alias: Alias) -> bool:
    """Whether the way from the base, taken on a contiguous gradient instead, would copy."""
    if alias.base is None or len(alias.path) == len(alias.base_path):
        return False
    ghost = np.empty(alias.base._array.shape, dtype=np.bool_)
    return not np.may_share_memory(ghost, follow(CpuBackend.xp, ghost, alias.base_path))


def way_back(alias: Alias, depth: int) -> Path | None:
    """The views that undo a path from `depth` onward, if only in-place reshaping added them."""
    back: Path = ()
    for at, op in enumerate(alias.path[depth:], depth):
        if isinstance(op, Squeeze | Unsqueeze):
            back = (Reshape(_ghost(alias, at).shape), *back)
        elif isinstance(op, Transpose):
            back = (op, *back)
        else:
            return None
    return back or None
