"""Reading parts of a tensor with `[]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import Device
from adept.graph.gradients import Patch
from adept.graph.op import Op, Promotion, View, derivative
from adept.graph.values import Deferred
from adept.ops.half import forward_for
from adept.ops.structure.regions import Edit, Region, values_suffice

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Slice(View):
    """Indexing with ints and slices."""

    name = "index"
    key: tuple[Any, ...]

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x[self.key]

    @derivative("put_where_read({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Patch:
        return RegionPatch(x_shape, Region(self.key), grad, ())


# The same op, under the names by which people ask for it. Each piece of a split is one of these.
class Select(Slice):
    pass


class Narrow(Slice):
    pass


class Split(Slice):
    pass


class Chunk(Slice):
    pass


class Unbind(Slice):
    pass


class Index(Op):
    """Indexing with tensors of indices, or masks."""

    promotion = Promotion.NONE
    partial = True
    region: Region

    def forward(self, xp: ArrayModule, x: Array, *indices: Array) -> Array:
        view, selection = self.region.locate(xp, x, indices)
        return view[selection]

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(range(1, len(needs)))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Patch]:
        assert grads[0] is not None
        return [RegionPatch(saved[0].shape, self.region, grads[0], saved[1:-1])]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "added_where_read({grad})"


def read(x: Tensor, region: Region, indices: Sequence[Tensor]) -> Tensor:
    """`x[...]`, for a key that has been parsed."""
    return Index(region).apply(x, *indices) if region.picks else Slice(region.key).apply(x)


class Unindex(Op):
    """The transpose of indexing: zeros, with each part added to its region.

    The inputs are each part followed by its region's index tensors.
    """

    promotion = Promotion.NONE
    shape: Shape
    regions: tuple[Region, ...]

    def spans(self) -> list[tuple[Region, int, int]]:
        spans, start = [], 0
        for region in self.regions:
            spans.append((region, start, start + 1 + sum(region.picks)))
            start = spans[-1][2]
        return spans

    def forward(self, xp: ArrayModule, *operands: Array) -> Array:
        if (dim := self._split_along()) is not None:
            shape = *self.shape[:dim], -1, *self.shape[dim + 1 :]
            joined = xp.concatenate([part.reshape(shape) for part in operands[::-1]], axis=dim)
            return xp.ascontiguousarray(joined)
        total = xp.zeros(self.shape, dtype=operands[0].dtype)
        for region, start, stop in self.spans():
            view, selection = region.locate(xp, total, operands[start + 1 : stop], check=False)
            region.add(xp, view, selection, operands[start])
        return total

    def _split_along(self) -> int | None:
        """The dimension, if the regions are all the pieces of a split, last first, as is usual."""
        dim = len(self.regions[0].key) - 2
        if len(self.regions) < 2 or not 0 <= dim < len(self.shape) or 0 in self.shape:
            return None
        stop, before = self.shape[dim], (slice(None),) * dim
        for key, picks in self.regions:
            at = key[dim] if key[:-2] == before and len(key) == dim + 2 and not picks else None
            if type(at) is int:
                at = slice(at, at + 1)
            if type(at) is not slice or at.step not in (None, 1) or at.stop != stop:
                return None
            if at.start is None or not 0 <= at.start < stop:
                return None
            stop = at.start
        return None if stop else dim

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(at for _, start, stop in self.spans() for at in range(start + 1, stop))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        assert grads[0] is not None
        gradients: list[Tensor | None] = [None] * len(needs)
        for region, start, stop in self.spans():
            if needs[start]:
                gradients[start] = read(grads[0], region, saved[start + 1 : stop])
        return gradients

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "taken_where_placed({grad})"


class RegionPatch(Patch):
    __slots__ = ("indices", "region")

    def __init__(
        self, shape: Shape, region: Region, part: Tensor, indices: Sequence[Tensor]
    ) -> None:
        self.shape, self.region, self.part, self.indices = shape, region, part, indices

    def assemble(self, patches: Sequence[Patch], onto: Tensor | None = None) -> Tensor:
        own = [patch for patch in patches if isinstance(patch, RegionPatch)]
        if onto is not None and values_suffice():
            return onto._amended([patch._edit() for patch in own])
        operands = [tensor for patch in own for tensor in (patch.part, *patch.indices)]
        total = Unindex(self.shape, tuple(p.region for p in own)).apply(*operands)
        return total if onto is None else onto + total

    def _edit(self) -> Edit:
        indices = [index._frozen_array() for index in self.indices]
        return Edit((), self.region, self.part._frozen_array(), indices, add=True)

    def frozen(self) -> Deferred:
        arrays = [tensor._frozen_array() for tensor in (self.part, *self.indices)]
        return FrozenPatch(Unindex(self.shape, (self.region,)), arrays, self.part.device)


class FrozenPatch(Deferred):
    __slots__ = ("arrays", "device", "op")

    def __init__(self, op: Unindex, arrays: list[Array], device: Device) -> None:
        self.op, self.arrays, self.device = op, arrays, device

    def fetch(self) -> Array:
        return self.device._backend.run(forward_for(self.op, self.arrays), *self.arrays)

    def resident(self) -> list[tuple[Array, Device]]:
        return [(array, self.device) for array in self.arrays]
