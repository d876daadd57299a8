"""Adding up the gradients that reach each tensor."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.state import local
from adept.graph.values import GradientKey, Value

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Patch:  # not an ABC, for which `isinstance` is slow
    """A gradient that is zero outside one region, such as that of a slice.

    Patches are put together once per tensor. Filling in the zeros for each would make the
    backward of a loop over a tensor's rows quadratic.
    """

    __slots__ = ()

    @abstractmethod
    def assemble(self, patches: Sequence[Patch], onto: Tensor | None = None) -> Tensor:
        """The sum of `patches`, of which this is one, and of `onto`, as a whole tensor."""

    @abstractmethod
    def frozen(self) -> object:
        """This patch for a trace to hold: a Deferred."""


Gradient: TypeAlias = "Tensor | Patch"


class GradientTable:
    """The sums so far, for one backward pass."""

    def __init__(self) -> None:
        self._sums: dict[GradientKey, Tensor] = {}
        self._patches: dict[GradientKey, list[Patch]] = {}
        self._own: set[GradientKey] = set()  # sums that were made here, and nobody has seen yet

    def add_patch(self, key: GradientKey, patch: Patch) -> None:
        self._patches.setdefault(key, []).append(patch)

    def add(self, key: GradientKey, gradient: Tensor) -> None:
        so_far = self._sums.get(key)
        if so_far is None:
            self._sums[key] = gradient
        elif key in self._own and so_far._array.dtype is gradient._array.dtype:
            so_far._device.backend.run(_add_to, so_far._array, gradient._read())
        else:
            self._sums[key] = so_far + gradient
            if not (local.state.grad_enabled or local.state.recorders):
                self._own.add(key)

    def take(self, key: GradientKey) -> Tensor | None:
        if self._patches and key in self._patches:
            patches = self._patches.pop(key)
            return patches[0].assemble(patches, self._sums.pop(key, None))
        return self._sums.pop(key, None)

    def remaining(self) -> list[GradientKey]:
        return list({**self._sums, **self._patches})


def _add_to(xp: ArrayModule, total: Array, part: Array) -> Array:
    total += part
    return total


@functools.lru_cache(maxsize=256)
def broadcast_axes(shape: Shape, broadcast: Shape) -> tuple[int, ...]:
    """The axes of `broadcast` along which `shape` was repeated to reach it."""
    added = len(broadcast) - len(shape)
    return tuple(
        axis for axis, size in enumerate(broadcast) if axis < added or shape[axis - added] != size
    )


def fit(gradient: Tensor, value: Value) -> Tensor:
    """Undo what `apply` did to an operand: broadcasting, promotion, and moving a 0-d tensor."""
    shape = gradient._array.shape
    if shape != value.shape:
        axes = broadcast_axes(value.shape, shape)
        if axes:
            gradient = gradient._sum_over(axes, len(shape) == len(value.shape))
        if gradient._array.shape != value.shape:
            gradient = gradient.reshape(value.shape)
    if gradient._array.dtype != value.array_dtype or gradient._device is not value.device:
        gradient = gradient.to(value.device, value.dtype)
    return gradient
