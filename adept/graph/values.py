"""Plain descriptions of tensors. Nodes and traces hold these and arrays, never tensors."""

from __future__ import annotations

import functools
import itertools
import weakref
from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from adept.backend.base import Array, Shape
from adept.backend.devices import Device
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.graph.sites import Site
from adept.records.scopes import Place

if TYPE_CHECKING:
    from adept.graph.cuts import CutNote
    from adept.tensors.staleness import Accumulation
    from adept.tensors.tensor import Tensor

births = itertools.count()

# Equal shapes share one tuple. The collector's work grows with each object that a graph keeps.
_shared_shape = functools.lru_cache(maxsize=1024)(tuple)


class Identity:
    """Who a tensor is. It outlives writes, optimizer steps and the tensor itself."""

    __slots__ = (
        "accumulation",
        "born",
        "grad_was_read",
        "is_parameter",
        "name",
        "place",
        "site",
        "tensor",
    )

    def __init__(self, tensor: Tensor, site: Site | None = None) -> None:
        self.tensor: Callable[[], Tensor | None] = weakref.ref(tensor)
        self.site = site  # where it was made, unless an op made it
        self.born = next(births)  # with a site, this tells when it was made
        self.is_parameter = tensor._is_parameter
        self.name: str | None = None
        self.place: Place | None = None  # its attribute in a module
        self.accumulation: Accumulation | None = None
        self.grad_was_read = False  # since that accumulation


class Value:
    """One version of a tensor: a vertex of the graph. A write makes a new one."""

    __slots__ = (
        "__weakref__",
        "array_dtype",
        "cut",
        "device",
        "identity",
        "overwritten",
        "requires_grad",
        "shape",
        "source",
    )

    def __init__(
        self, array: Array, device: Device, requires_grad: bool, identity: Identity | None
    ) -> None:
        self.shape: Shape = _shared_shape(array.shape)
        self.array_dtype: np.dtype[Any] = array.dtype
        self.device = device
        self.requires_grad = requires_grad
        self.identity = identity  # most intermediate results never need one
        self.cut: CutNote | None = None  # for a leaf
        # A write that leaves no history: when one first changed a result that stayed this version,
        # or what it put in the leaf that became this version.
        self.overwritten: int | None = None
        self.source: Value | None = None

    @property
    def dtype(self) -> DType:
        return from_numpy_dtype(self.array_dtype)

    def fixed_parts(self) -> tuple[Any, ...]:
        """What a derivative may read of it, for the cache of fused code."""
        return self.shape, self.array_dtype, self.device

    @property
    def is_member(self) -> bool:
        """Whether it is a module's parameter or buffer."""
        return self.identity is not None and self.identity.place is not None


class Deferred:  # not an ABC, for which `isinstance` is slow
    """Stands for an array that is rebuilt or fetched when someone needs it."""

    __slots__ = ()

    calls: object = None  # the user's function that `fetch` runs
    spare: Held = None  # then what a recording falls back on: a summary, or the array itself

    @property
    def how(self) -> str:
        """For a saved array: "kept", "packed", "offloaded" or "recomputed"."""
        return "kept"

    @abstractmethod
    def fetch(self) -> Array:
        """The array, on the device of the value that it stands for."""

    @abstractmethod
    def resident(self) -> list[tuple[Array, Device]]:
        """The arrays that this object keeps alive meanwhile."""


class _NotKept(Deferred):
    how = "not kept"

    def fetch(self) -> None:
        return None

    def resident(self) -> list[tuple[Array, Device]]:
        return []


NOT_KEPT = _NotKept()

Held: TypeAlias = Any  # an array that will never change, or a Deferred

# What gradients are summed under. A leaf's versions share one `.grad`, so it goes by identity.
GradientKey: TypeAlias = Value | Identity


def fetch(held: Held) -> Array | None:
    """The array, or None if it was not kept."""
    return held.fetch() if isinstance(held, Deferred) else held
