"""Adding up the gradients that reach each tensor."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy import asarray, ndarray

from adept.backend.base import Array, ArrayModule, HostArray, Shape, broadcast_axes
from adept.backend.devices import CPU, Device
from adept.graph.node import Node
from adept.graph.state import local
from adept.graph.values import GradientKey, Value

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Patch:  # not an ABC, for which `isinstance` is slow
    """A gradient that is not worked out yet, such as that of a slice, which is mostly zeros.

    Patches are put together once per tensor. Filling in the zeros for each would make the
    backward of a loop over a tensor's rows quadratic.
    """

    __slots__ = ("part", "shape")

    part: Tensor  # the gradient that it comes of
    shape: Shape  # before any sum over broadcast axes

    @abstractmethod
    def assemble(self, patches: Sequence[Patch], onto: Tensor | None = None) -> Tensor:
        """The sum of `onto` and of the `patches` of this one's kind, as a whole tensor."""

    @abstractmethod
    def frozen(self) -> object:
        """This patch for a trace to hold: a Deferred, or an array."""


Gradient: TypeAlias = "Tensor | Patch"


class GradientTable:
    """The sums so far, for one backward pass. One on the CPU may be a bare array."""

    wrap: Callable[[Array, Device], Tensor]  # from a seed: this layer cannot import the class

    def __init__(self) -> None:
        self.sums: dict[GradientKey, Any] = {}
        self.patches: dict[GradientKey, list[Patch]] = {}
        self._own: set[GradientKey] = set()  # sums that were made here, and nobody has seen yet

    def seed(self, key: GradientKey, gradient: Tensor) -> None:
        self.wrap = gradient._wrap
        self.add(key, gradient)

    def add(self, key: GradientKey, gradient: Tensor) -> None:
        if key not in self.sums:
            self.sums[key] = gradient
            return
        so_far = self._as_tensor(self.sums[key])
        if key in self._own and so_far._array.dtype is gradient._array.dtype:
            so_far._device._backend.run(_add_to, so_far._array, gradient._live_array())
        else:
            self.sums[key] = so_far + gradient
            if not (local.state.grad_enabled or local.state.recorders):
                self._own.add(key)

    def add_array(self, key: GradientKey, array: HostArray) -> None:
        """`add` a further part, for `steps_on_arrays`: it will never change, and NumPy is quiet."""
        so_far = self.sums[key]
        if type(so_far) is not ndarray or so_far.dtype is not array.dtype:
            self.add(key, self.wrap(array, CPU))
        elif key in self._own:
            so_far += array
        else:
            self.sums[key] = asarray(so_far + array)
            self._own.add(key)

    def add_patch(self, key: GradientKey, patch: Patch) -> None:
        self.patches.setdefault(key, []).append(patch)

    def take(self, key: GradientKey) -> Tensor | None:
        total: Tensor | None = self._as_tensor(self.sums.pop(key, None))
        if key in self.patches:
            patches = self.patches.pop(key)
            for patch in {type(each): each for each in patches}.values():
                total = patch.assemble(patches, total)
        return total

    def waiting(self) -> list[tuple[GradientKey, Gradient]]:
        """All that has arrived and has not been taken."""
        self.sums.update({key: self._as_tensor(total) for key, total in self.sums.items()})
        patches = [(key, each) for key, several in self.patches.items() for each in several]
        return [*self.sums.items(), *patches]

    def remaining(self) -> list[GradientKey]:
        return list({**self.sums, **self.patches})

    def _as_tensor(self, total: Any) -> Any:
        return self.wrap(total, CPU) if type(total) is ndarray else total


def _add_to(xp: ArrayModule, total: Array, part: Array) -> Array:
    total += part
    return total


def fit(gradient: Tensor, value: Value, maker: Node | None = None) -> Tensor:
    """Undo what `apply` did to an operand: broadcasting, promotion, and moving a 0-d tensor."""
    shape = gradient._array.shape
    if shape != value.shape:
        axes = broadcast_axes(value.shape, shape)
        if axes:
            gradient = gradient._sum_over(axes, len(shape) == len(value.shape))
        if gradient._array.shape != value.shape:
            gradient = gradient.reshape(value.shape)
    if gradient._array.dtype is not value.array_dtype or gradient._device is not value.device:
        keeps_dtype = maker is not None and not maker.call.op.casts_gradients
        gradient = gradient.to(value.device, None if keeps_dtype else value.dtype)
    return gradient
