"""Reading and writing parts of a tensor with `[]`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.devices import Device
from adept.graph.gradients import Patch
from adept.graph.op import Op, Promotion, View, derivative
from adept.graph.state import local
from adept.graph.values import Deferred
from adept.ops.onnx_form import Builder, Wire, concat

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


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

    def read(self, x: Tensor, indices: Sequence[Tensor]) -> Tensor:
        return x._apply(Index(self), x, *indices) if self.picks else x._apply(Slice(self.key), x)

    def onnx_read(self, x: Wire, indices: Sequence[Wire]) -> Wire:
        view, remaining = x[self.key], iter(indices)
        picked: dict[int, Wire] = {}
        dim = 0
        for has_index in self.picks:
            index = next(remaining) if has_index else None
            if index is not None and index.dtype == bool:
                found = index.nonzero(int(x.ox.traced(index).sum()))
                picked.update({dim + at: found[at] for at in range(index.ndim)})
                dim += index.ndim - 1
            elif index is not None:
                picked[dim] = index.cast("int64")
            dim += 1
        dims = list(picked)
        if len(dims) < 2:
            return view.take(picked[dims[0]], dims[0]) if dims else view
        shape = np.broadcast_shapes(*[index.shape for index in picked.values()])
        coordinates = concat([index.expand(shape)[..., None] for index in picked.values()], -1)
        rest = [at for at in range(view.ndim) if at not in picked]
        out = view.transpose(dims + rest).op("GatherND", coordinates)
        # Neighbouring indices leave their dimensions where they were; others put them first.
        before = dims[0] if dims[-1] - dims[0] < len(dims) else 0
        order = list(range(len(shape), out.ndim))
        order[before:before] = range(len(shape))
        return out.transpose(order)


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


def _values_suffice() -> bool:
    """Whether a derivative may skip `apply`: no graph is being built, and nobody is watching."""
    state = local.state
    return not (state.grad_enabled or state.recorders)


class Slice(View):
    """Indexing with ints and slices."""

    name = "index"
    key: tuple[Any, ...]

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return x[self.key]

    @derivative("{grad} at the elements that were read, 0 elsewhere")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Patch:
        return RegionPatch(x_shape, Region(self.key), grad, ())

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x[self.key]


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
        return "{grad} added up at the elements that were read, 0 elsewhere"

    def onnx(self, ox: Builder, x: Wire, *indices: Wire) -> Wire:
        return self.region.onnx_read(x, indices)


class Unindex(Op):
    """The transpose of indexing: zeros, with each part added to its region.

    The inputs are each part followed by its region's index tensors.
    """

    promotion = Promotion.NONE
    shape: Shape
    regions: tuple[Region, ...]

    def _spans(self) -> list[tuple[Region, int, int]]:
        spans, start = [], 0
        for region in self.regions:
            spans.append((region, start, start + 1 + sum(region.picks)))
            start = spans[-1][2]
        return spans

    def forward(self, xp: ArrayModule, *operands: Array) -> Array:
        total = xp.zeros(self.shape, dtype=operands[0].dtype)
        for region, start, stop in self._spans():
            view, selection = region.locate(xp, total, operands[start + 1 : stop], check=False)
            region.add(xp, view, selection, operands[start])
        return total

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(at for _, start, stop in self._spans() for at in range(start + 1, stop))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        assert grads[0] is not None
        gradients: list[Tensor | None] = [None] * len(needs)
        for region, start, stop in self._spans():
            if needs[start]:
                gradients[start] = region.read(grads[0], saved[start + 1 : stop])
        return gradients

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "the part of {grad} where it was placed"

    def onnx(self, ox: Builder, *operands: Wire) -> Wire:
        numbered, places, parts = ox.positions(self.shape), [], []
        for region, start, stop in self._spans():
            if operands[start].size:
                found = region.onnx_read(numbered, operands[start + 1 : stop])
                places.append(found.ravel())
                parts.append(operands[start].expand(found.shape).ravel())
        if not parts:
            return operands[0].full(self.shape, 0)
        return concat(parts, 0).placed(concat(places, 0), self.shape)


class RegionPatch(Patch):
    __slots__ = ("indices", "part", "region", "shape")

    def __init__(
        self, shape: Shape, region: Region, part: Tensor, indices: Sequence[Tensor]
    ) -> None:
        self.shape, self.region, self.part, self.indices = shape, region, part, indices

    def assemble(self, patches: Sequence[Patch], onto: Tensor | None = None) -> Tensor:
        own = [patch for patch in patches if isinstance(patch, RegionPatch)]
        if onto is not None and _values_suffice():
            return onto._amended([patch._edit() for patch in own])
        operands = [tensor for patch in own for tensor in (patch.part, *patch.indices)]
        total = self.part._apply(Unindex(self.shape, tuple(p.region for p in own)), *operands)
        return total if onto is None else onto + total

    def _edit(self) -> Edit:
        indices = [index._held() for index in self.indices]
        return Edit((), self.region, self.part._held(), indices, add=True)

    def frozen(self) -> Deferred:
        arrays = [tensor._held() for tensor in (self.part, *self.indices)]
        return _FrozenPatch(Unindex(self.shape, (self.region,)), arrays, self.part._device)


class _FrozenPatch(Deferred):
    __slots__ = ("arrays", "device", "op")

    def __init__(self, op: Unindex, arrays: list[Array], device: Device) -> None:
        self.op, self.arrays, self.device = op, arrays, device

    def fetch(self) -> Array:
        return self.device.backend.run(self.op.forward, *self.arrays)

    def resident(self) -> list[tuple[Array, Device]]:
        return [(array, self.device) for array in self.arrays]


def follow(xp: ArrayModule, array: Array, path: Sequence[View]) -> Array:
    """The view of `array` that a chain of view ops leads to."""
    for view in path:
        array = view.forward(xp, array)
    return array


class Write(Op):
    """`x` with a region replaced by `value`. The region is in the view that `path` leads to."""

    promotion = Promotion.NONE
    partial = True
    path: tuple[View, ...]
    region: Region

    def forward(self, xp: ArrayModule, x: Array, value: Array, *indices: Array) -> Array:
        written = x.copy(order="C")
        view, selection = self.region.locate(xp, follow(xp, written, self.path), indices)
        view[selection] = value
        return written

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(range(2, len(needs)))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        (grad,), indices = grads, saved[2:-1]
        assert grad is not None
        for_value = None
        if needs[1]:
            part = grad
            for view in self.path:
                part = part._apply(view, part)
            # Compact, because a small view would keep the whole of `grad` alive.
            for_value = self.region.read(part, indices)._compact()
        if not needs[0]:
            return [None, for_value]
        if _values_suffice():
            erase = Edit(self.path, self.region, 0.0, [index._held() for index in indices])
            return [grad._amended([erase]), for_value]
        return [grad._apply(self, grad, 0.0, *indices), for_value]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return (
            "{grad}, with 0 at the elements that were overwritten",
            "{grad} at the elements that were written",
        )[position]

    def onnx(self, ox: Builder, x: Wire, value: Wire, *indices: Wire) -> Wire:
        places, value = ox.positions(x.shape), value.cast(x.dtype)
        for view in self.path:
            places = view.onnx(ox, places)  # type: ignore[attr-defined]
        if value.size == 1 and [index.dtype for index in indices] == [bool]:
            # This way the mask may select any number of elements.
            places, (mask,) = places[self.region.key], indices
            trailing = places.ndim - self.region.picks.index(True) - mask.ndim
            hit = mask.reshape([*mask.shape, *[1] * trailing]).placed(places, x.shape)
            return hit.where(value.reshape(()), x)
        places = self.region.onnx_read(places, indices)
        value = value.reshape(value.shape[max(value.ndim - places.ndim, 0) :])
        return x.ravel().put_along(places.ravel(), value.expand(places.shape).ravel(), 0)
