"""Arrays known by how they differ from another, or from zeros.

A loop that reads or writes one row at a time has a whole gradient or version for each turn. The
engine keeps only the rows. Made whole, the arrays would grow with the square of the turns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adept.backend.base import HostArray, Shape

Changes: TypeAlias = tuple[HostArray, HostArray]  # flat positions, and the elements there


class Edit:
    """A flat array on the host: `base`, or zeros if that is None, with some elements changed."""

    __slots__ = ("base", "changes", "count", "depth", "dtype", "origin", "size")

    def __init__(
        self,
        size: int,
        dtype: np.dtype[Any],
        base: Edit | HostArray | None,
        count: int,
        changes: Callable[[], Changes],
    ) -> None:
        self.size, self.dtype, self.base = size, dtype, base
        self.count, self.changes = count, changes  # how many, at most
        self.origin: HostArray | None = base.origin if isinstance(base, Edit) else base
        self.depth: int = base.depth + 1 if isinstance(base, Edit) else 1

    def since(self, is_known: Callable[[Edit], bool]) -> list[Edit]:
        """The edits that lead to this one from the nearest that is known, or else the origin."""
        chain: list[Edit] = []
        edit: Edit | HostArray | None = self
        while isinstance(edit, Edit) and not is_known(edit):
            chain.append(edit)
            edit = edit.base
        return chain[::-1]

    def flat(self) -> HostArray:
        flat = np.zeros(self.size, self.dtype) if self.origin is None else self.origin.copy()
        for edit in self.since(lambda edit: False):
            positions, elements = edit.changes()
            flat[positions] = elements
        return flat


class Edited(NamedTuple):
    """An array whose elements lie in memory as an Edit has them."""

    edit: Edit
    shape: Shape
    axes: tuple[int, ...] | None = None  # in that order, unless it is the usual one

    @property
    def is_slice(self) -> bool:
        """Whether it is zeros but for its own changes."""
        return self.edit.base is None and self.axes is None

    def whole(self) -> HostArray:
        return shaped(self.edit.flat(), self.shape, self.axes)

    def changes(self, edit: Edit) -> Changes:
        """Those of an edit on the way, by position in the usual order of this array."""
        positions, elements = edit.changes()
        if self.axes is not None:
            index = np.unravel_index(positions, [self.shape[axis] for axis in self.axes])
            positions = np.ravel_multi_index(
                [index[at] for at in np.argsort(self.axes)], self.shape
            )
        return positions, elements


def shaped(flat: HostArray, shape: Shape, axes: tuple[int, ...] | None) -> HostArray:
    """What undoes `in_memory_order`."""
    if axes is None:
        return flat.reshape(shape)
    return flat.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))


def in_memory_order(array: Any) -> tuple[Any, tuple[int, ...] | None]:
    """The array with its axes as they lie in memory, and their order unless it is the usual one.

    So a transpose is stored with its base, and sums over it round as they did.
    """
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return array, None
    axes = tuple(sorted(range(array.ndim), key=lambda axis: -array.strides[axis]))
    turned = array.transpose(axes)
    return (turned, axes) if turned.flags.c_contiguous else (array, None)
