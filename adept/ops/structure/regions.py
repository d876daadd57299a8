"""The parts of a tensor that `[]` can name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.graph.op import View
from adept.graph.state import local

if TYPE_CHECKING:
    pass


def check_indices(xp: ArrayModule, indices: Array, size: int, *, wrap: bool = True) -> None:
    """Raise if an index is out of range, which CuPy would silently wrap around."""
    # Read as unsigned, a negative index is a huge one, so one pass clears the usual case.
    is_plain = type(indices) is np.ndarray and indices.dtype == np.int64
    if indices.size and not (is_plain and indices.view(np.uint64).max() < size):
        low, high = indices.min(), indices.max()
        if not isinstance(indices, np.ndarray):
            low, high = xp.to_host(xp.stack([low, high]))  # one wait for the two
        if high >= size or low < (-size if wrap else 0):
            bad = high if high >= size else low
            raise IndexError(f"index {bad} is out of range for a dimension of size {size}")


class Region(NamedTuple):
    """A part of a tensor: first `key` is applied, then any index tensors, as in PyTorch."""

    key: tuple[Any, ...]  # ints, slices and None, ending in `...` so that the result is an array
    picks: tuple[bool, ...] = ()  # then, per position: an index tensor (True) or `:` (False)

    def locate(
        self, xp: ArrayModule, x: Array, indices: Sequence[Array], *, check: bool = True
    ) -> tuple[Array, Any]:
        """A view of `x`, and the index that selects this region in that view."""
        view = x[self.key]
        selection: list[Any] = []
        remaining = iter(indices)
        for picked in self.picks:
            index: Any = next(remaining) if picked else slice(None)
            dim = len(selection)
            if picked and index.dtype.kind == "b":
                if index.shape != view.shape[dim : dim + index.ndim]:
                    raise IndexError(
                        f"a mask of shape {index.shape} does not fit dimension {dim} onward "
                        f"of shape {view.shape}"
                    )
                selection += xp.nonzero(index)
                continue
            if picked and check and not isinstance(index, np.ndarray):  # NumPy checks by itself
                check_indices(xp, index, view.shape[dim])
            selection.append(index)
        return view, tuple(selection) or ...

    def add(self, xp: ArrayModule, view: Array, selection: Any, value: Array) -> None:
        """Add to what `locate` found. An element that is picked twice is added to twice."""
        if self.picks:
            xp.add_at(view, selection, value)
        else:
            view += value


WHOLE = Region((...,))


def along(dim: int) -> Region:
    """The region that one index tensor picks along `dim`."""
    return Region((...,), (False,) * dim + (True,))


class Edit(NamedTuple):
    """A change to a region of the view that `path` leads to, in terms of arrays."""

    path: tuple[View, ...]
    region: Region
    value: Any
    indices: Sequence[Array]
    add: bool = False


def follow(xp: ArrayModule, array: Array, path: Sequence[View]) -> Array:
    """The view of `array` that a chain of view ops leads to."""
    for view in path:
        array = view.forward(xp, array)
    return array


def values_suffice() -> bool:
    """Whether a derivative may skip `apply`: no graph is being built, and nobody is watching."""
    state = local.state
    return not (state.grad_enabled or state.recorders)
