"""The engine's past versions and gradients of slices, as edits that need not be made whole."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from adept.backend.base import Array, HostArray, Shape
from adept.backend.devices import CPU, Device
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.ledger import Allocation, Ledger
from adept.graph.op import View
from adept.graph.values import Held
from adept.ops.structure.indexing import FrozenPatch
from adept.ops.structure.regions import Region, follow
from adept.records.edits import Changes, Edit, Edited, in_memory_order
from adept.tensors.memory.storage import Past, PastView

_LEAST_RATIO = 8  # of an array's size to its change; making it whole is in proportion below that


EDITED = (FrozenPatch, Past, PastView)


def as_edit(held: Held, known: dict[Any, Any]) -> Edited | None:
    """`known` has those that were made so far, and is good only until the next write."""
    if type(held) is FrozenPatch:
        shape, part = held.op.shape, held.arrays[0]
        edit = Edit(math.prod(shape), part.dtype, None, part.size, functools.partial(_added, held))
        edited = Edited(edit, shape)
    elif type(held) is Past:
        edited = Edited(_version(held, known), held.array.shape)
    elif type(held) is PastView:
        view = follow(np, _stand_in(held.past.array.shape), held.path)
        turned, axes = in_memory_order(view)
        if view.size != held.past.array.size or not turned.flags.c_contiguous:
            return None
        edited = Edited(_version(held.past, known), view.shape, axes)
    else:
        return None
    return edited if _LEAST_RATIO * edited.edit.count <= edited.edit.size else None


def shares_as_edits(
    backward: LoggedPass, unwanted: Set[Allocation], ledger: Ledger
) -> Iterator[tuple[HostArray, Past]]:
    """Those `unwanted` that can be had from a `.grad`, which costs the log nothing to hold."""
    sizes, allocation = {size for _, size in unwanted}, CPU._backend.allocation
    for value, total in backward.sums.items():
        is_likely = value.device is CPU and type(total) is np.ndarray and total.nbytes in sizes
        if is_likely and value not in backward.roots and not ledger.charge_for({allocation(total)}):
            sent = ((step.call.inputs[x.position], x) for step in backward.steps for x in step.sent)
            parts = [share.gradient for to, share in sent if to is value]
            found = _undone(total, *parts) if len(parts) == 2 else None
            if found is not None and allocation(found[0]) in unwanted:
                yield found


def _undone(total: HostArray, first: Held, second: Held) -> tuple[HostArray, Past] | None:
    """Of a gradient's two parts, if one is a thin slice: the other, and the same as an edit.

    So it is for a tied embedding. Outside the slice, that part is equal to the total.
    """
    own, patch = (first, second) if type(second) is FrozenPatch else (second, first)
    if type(own) is not np.ndarray or type(patch) is not FrozenPatch:
        return None
    (region,), (part, *indices) = patch.op.regions, patch.arrays
    if (own.shape, own.dtype) != (total.shape, total.dtype) or _LEAST_RATIO * part.size > own.size:
        return None
    view, selection = region.locate(np, own, indices, check=False)
    past = Past(total, CPU)
    past.undo, past.later = ((), region, indices, view[selection].copy()), Past(total, CPU)
    return own, past


def _version(past: Past, known: dict[Any, Any]) -> Edit:
    chain, size, dtype = [past], past.array.size, past.array.dtype
    while chain[-1] not in known and chain[-1].later is not None:
        chain.append(chain[-1].later)
    present = chain.pop()
    if present not in known:
        origin = np.ravel(past.device._backend.download(past.array))
        nothing = np.zeros(0, np.int64), np.zeros(0, dtype)
        known[present] = Edit(size, dtype, origin, 0, lambda: nothing)
    edit: Edit = known[present]
    for each in reversed(chain):
        assert each.undo is not None
        changes = functools.partial(_overwritten, each)
        edit = known[each] = Edit(size, dtype, edit, each.undo[3].size, changes)
    return edit


def _overwritten(past: Past) -> Changes:
    assert past.undo is not None
    path, region, indices, elements = past.undo
    positions = _positions(past.array.shape, path, region, indices, past.device)
    return positions.ravel(), np.ravel(past.device._backend.download(elements))


def _added(patch: FrozenPatch) -> Changes:
    """An element that was picked twice gets the sum."""
    (region,), (part, *indices) = patch.op.regions, patch.arrays
    positions = _positions(patch.op.shape, (), region, indices, patch.device)
    parts = np.broadcast_to(patch.device._backend.download(part), positions.shape).ravel()
    if not region.picks:
        return positions.ravel(), parts + parts.dtype.type(0)  # as on zeros, -0 becomes 0
    distinct, places = np.unique(positions, return_inverse=True)
    sums = np.zeros(distinct.size, parts.dtype)
    CPU._backend.run(lambda xp: xp.add_at(sums, places.ravel(), parts))
    return distinct, sums


def _stand_in(shape: Shape) -> HostArray:
    """Its strides count elements. It is never read or written, so it takes no real memory."""
    return np.empty(shape, np.uint8)


def _positions(
    shape: Shape, path: Sequence[View], region: Region, indices: Sequence[Array], device: Device
) -> HostArray:
    """The flat position of each element in a region of a view."""
    whole, on_host = _stand_in(shape), [device._backend.download(index) for index in indices]
    view, selection = region.locate(np, follow(np, whole, path), on_host, check=False)
    start = view.ctypes.data - whole.ctypes.data
    positions = np.broadcast_to(np.int64(start), view.shape)[selection]
    for offsets, stride in zip(np.indices(view.shape, np.int64, sparse=True), view.strides):
        positions = positions + np.broadcast_to(offsets, view.shape)[selection] * stride
    return np.asarray(positions)
