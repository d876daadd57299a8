"""The ONNX forms of views, indexing, writes and conversions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adept.backend.cpu import CpuBackend
from adept.ops import conversion
from adept.ops.structure import diagonals, gathering, indexing, joining, reordering, shape, writing
from adept.ops.structure.regions import Region
from adept.programs.onnx.forms.lookup import form, register
from adept.programs.onnx.wires import Wire, concat


@form.register
def _diagonal(op: diagonals.Diagonal, x: Wire) -> Wire:
    others = [dim for dim in range(x.ndim) if dim not in (op.dim1, op.dim2)]
    rows, columns = x.shape[op.dim1], x.shape[op.dim2]
    if rows != columns:  # the shorter side decides the length
        x.ox.fix(rows - columns)
    flat = x.transpose((*others, op.dim1, op.dim2))
    flat = flat.reshape([*flat.shape[:-2], rows * columns])
    top, left = max(-op.offset, 0), max(op.offset, 0)
    steps = np.arange(min(rows - top, columns - left))
    return flat.take((top + steps) * columns + left + steps, -1)


@form.register
def _diag_embed(op: diagonals.DiagEmbed, x: Wire) -> Wire:
    diagonal = diagonals.Diagonal(op.offset, op.dim1, op.dim2)
    return x.placed(form(diagonal, x.ox.positions(op.shape)), op.shape)


@form.register
def _index_add(op: gathering.IndexAdd, x: Wire, index: Wire, source: Wire) -> Wire:
    index = index.reshape([index.size, *[1] * (x.ndim - op.dim - 1)])
    shape = [*x.shape[: op.dim], index.size, *x.shape[op.dim + 1 :]]
    return x.put_along(index.expand(shape), source, op.dim, "add")


@form.register
def _split(op: indexing.Split | indexing.Chunk, x: Wire) -> Wire:
    x.ox.fix(x.shape[len(op.key) - 2])  # it decides how many pieces there are
    return x[op.key]


@form.register
def _unindex(op: indexing.Unindex, *operands: Wire) -> Wire:
    numbered, places, parts = operands[0].ox.positions(op.shape), [], []
    for region, start, stop in op.spans():
        if operands[start].size:
            found = _read(region, numbered, operands[start + 1 : stop])
            places.append(found.ravel())
            parts.append(operands[start].expand(found.shape).ravel())
    if not parts:
        return operands[0].full(op.shape, 0)
    return concat(parts, 0).placed(concat(places, 0), op.shape)


def _read(region: Region, x: Wire, indices: Sequence[Wire]) -> Wire:
    view, remaining = x[region.key], iter(indices)
    picked: dict[int, Wire] = {}
    dim = 0
    for has_index in region.picks:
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


@form.register
def _roll(op: reordering.Roll, x: Wire) -> Wire:
    x = x.at_least_1d() if op.dims else x.ravel()
    for shift, dim in zip(op.shifts, op.dims or (0,)):
        dim %= x.ndim
        if abs(shift) > x.shape[dim]:
            x.ox.fix(x.shape[dim])
        cut = -shift % x.shape[dim]
        x = concat([x.part(dim, cut, None), x.part(dim, 0, cut)], dim)
    return x


@form.register
def _repeat_interleave(op: reordering.RepeatInterleave, x: Wire) -> Wire:
    copies = [*x.shape[: op.dim + 1], op.repeats, *x.shape[op.dim + 1 :]]
    return x[(*[slice(None)] * (op.dim + 1), None)].expand(copies)


@form.register
def _transpose(op: shape.Transpose, x: Wire) -> Wire:
    dims = list(range(x.ndim))
    if dims:
        dims[op.dim0], dims[op.dim1] = dims[op.dim1], dims[op.dim0]
    return x.transpose(dims)


@form.register
def _unfold(op: shape.Unfold, x: Wire) -> Wire:
    starts = np.arange(0, x.shape[op.dim] - op.size + 1, op.step)
    if len(starts) == 1:
        x.ox.hide(x.shape[op.dim])
    return x.take(starts[:, None] + np.arange(op.size), op.dim).moveaxis(op.dim + 1, -1)


@form.register
def _unfold_backward(op: shape.UnfoldBackward, windows: Wire) -> Wire:
    unfold = shape.Unfold(op.dim, op.size, op.step)
    return windows.placed(form(unfold, windows.ox.positions(op.shape)), op.shape)


@form.register
def _write(op: writing.Write, x: Wire, value: Wire, *indices: Wire) -> Wire:
    places, value = x.ox.positions(x.shape), value.cast(x.dtype)
    for view in op.path:
        places = form(view, places)
    if value.size == 1 and [index.dtype for index in indices] == [bool]:
        # This way the mask may select any number of elements.
        places, (mask,) = places[op.region.key], indices
        trailing = places.ndim - op.region.picks.index(True) - mask.ndim
        hit = mask.reshape([*mask.shape, *[1] * trailing]).placed(places, x.shape)
        return hit.where(value.reshape(()), x)
    places = _read(op.region, places, indices)
    value = value.reshape(value.shape[max(value.ndim - places.ndim, 0) :])
    return x.ravel().put_along(places.ravel(), value.expand(places.shape).ravel(), 0)


register({
    conversion.Clone: lambda op, x: x,
    conversion.Cast: lambda op, x: x.cast(op.dtype.numpy),
    conversion.Transfer: lambda op, x: x,
    conversion.Detach: lambda op, x: x,
    conversion.Rewrap: lambda op, x: x,
    conversion.MakeLeaf: lambda op, x: x,
    diagonals.Tril: lambda op, x: x.op("Trilu", np.array(op.diagonal), upper=0),
    diagonals.Triu: lambda op, x: x.op("Trilu", np.array(op.diagonal), upper=1),
    gathering.Gather: lambda op, x, index: x.take_along(index, op.dim),
    gathering.ScatterAdd: lambda op, x, index, src: x.put_along(index, src, op.dim, "add"),
    gathering.Scatter: lambda op, x, index, src: x.put_along(index, src, op.dim),
    gathering.Nonzero: lambda op, x: x.nonzero(x.ox.shape[0]).transpose([1, 0]),
    gathering.GatherBackward: lambda op, src, index:
        src.full(op.shape, 0).put_along(index, src, op.dim, "add"),
    indexing.Slice: lambda op, x: x[op.key],
    indexing.Index: lambda op, x, *indices: _read(op.region, x, indices),
    joining.Cat: lambda op, *tensors: concat(tensors, op.dim),
    joining.Stack: lambda op, *tensors:
        concat([x[(*[slice(None)] * op.dim, None)] for x in tensors], op.dim),
    reordering.Flip: lambda op, x:
        x[tuple(slice(None, None, -1 if dim in op.dims else 1) for dim in range(x.ndim))],
    reordering.Repeat: lambda op, x:
        x[(None,) * (len(op.repeats) - x.ndim)].op("Tile", op.repeats) if op.repeats else x,
    shape.Permute: lambda op, x: x.transpose(op.dims),
    shape.Expand: lambda op, x: x.expand(op.shape),
    shape.Contiguous: lambda op, x: x,
    shape.ReshapeCopy: lambda op, x: x.reshape(np.broadcast_to(0, x.shape).reshape(op.shape).shape),
    shape.Strided: lambda op, x:
        x.ravel().take(op.forward(CpuBackend.xp, np.arange(x.size)).copy(), 0),
})  # fmt: skip
