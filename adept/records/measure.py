"""Measuring many arrays on their own devices, with few copies to the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.backend.devices import CPU, Device
from adept.backend.dtypes import is_floating

Placed: TypeAlias = tuple[Array, Device]

_BATCH_ELEMENTS = 1 << 15  # stacking copies, and a watch shares its device with training
_FEW = 32  # arrays on the host, for which sorting them by kind would cost more than it saves
_LEAST_PLAIN_NORM = 1e-12  # below this, float32 squares may have underflowed


def download_together(vectors: Sequence[Placed]) -> list[HostArray]:
    """Small vectors as float64 on the host, with one copy per device."""
    found: list[Any] = [None] * len(vectors)
    for device in {device for _, device in vectors}:
        mine = {at: vector for at, (vector, home) in enumerate(vectors) if home is device}
        host = device._backend.download(device._backend.run(_concatenate, list(mine.values())))
        start = 0
        for at, vector in mine.items():
            found[at] = host[start : start + vector.size]
            start += vector.size
    return found


def _concatenate(xp: ArrayModule, vectors: Sequence[Array]) -> Array:
    return xp.concatenate([vector.astype(np.float64) for vector in vectors])


def norms(arrays: Sequence[Placed], minus: Mapping[int, Array] | None = None) -> HostArray:
    """Each array's Euclidean norm: NaN if it holds a NaN, else inf if it holds an inf.

    `minus` has what to subtract first from some of them, by position. It takes one copy per
    device, and a second if some norms are extreme.
    """
    minus = minus or {}
    if len(arrays) <= _FEW and all(
        type(x) is np.ndarray and x.dtype.char in "fd" for x, _ in arrays
    ):
        found: HostArray = CPU._backend.run(_one_by_one, arrays, minus)
    else:
        found = _by_rows(_plain_norms, arrays, minus, range(len(arrays)))
    doubtful = np.flatnonzero((found < _LEAST_PLAIN_NORM) | np.isinf(found)).tolist()
    if doubtful:
        found[doubtful] = _by_rows(_scaled_norms, arrays, minus, doubtful)[doubtful]
    return found


def _one_by_one(xp: ArrayModule, arrays: Sequence[Placed], minus: Mapping[int, Array]) -> Array:
    flat = ((x - minus[at] if at in minus else x).ravel("K") for at, (x, _) in enumerate(arrays))
    return np.sqrt([each.dot(each) for each in flat], dtype=np.float64)


def _by_rows(
    measure: Callable[[ArrayModule, Array], Array],
    arrays: Sequence[Placed],
    minus: Mapping[int, Array],
    wanted: Iterable[int],
) -> HostArray:
    """A figure at each wanted position. Small arrays of one kind are measured together."""
    alike: dict[tuple[Device, Shape, Any], list[int]] = {}
    kind, members = None, []
    for at in wanted:
        array, device = arrays[at]
        if kind != (kind := (device, array.shape, array.dtype)):  # a dtype is slow to hash
            members = alike.setdefault(kind, [])
        members.append(at)
    chunks, vectors = [], []
    for (device, shape, _), members in alike.items():
        if 0 in shape:
            continue
        step = max(_BATCH_ELEMENTS // math.prod(shape), 1)
        for start in range(0, len(members), step):
            chunks.append(members[start : start + step])
            rows = [(arrays[at][0], minus.get(at)) for at in chunks[-1]]
            vectors.append((device._backend.run(_measure_rows, measure, rows), device))
    found = np.zeros(len(arrays))
    for chunk, host in zip(chunks, download_together(vectors)):
        found[chunk] = host
    return found


def _measure_rows(
    xp: ArrayModule, measure: Callable[..., Array], pairs: Sequence[tuple[Array, Array | None]]
) -> Array:
    arrays = [array if other is None else array - other for array, other in pairs]
    if len(arrays) == 1:
        joined = arrays[0]
    elif isinstance(arrays[0], np.ndarray) and not arrays[0].ndim:
        joined = np.array(arrays)  # `stack` takes five times as long
    else:
        joined = xp.concatenate(arrays) if arrays[0].ndim else xp.stack(arrays)
    if not is_floating(joined.dtype) or joined.itemsize == 2:
        joined = joined.astype(np.float32 if joined.itemsize <= 2 else np.float64)
    if len(arrays) == 1 and joined.ndim == 2 and isinstance(joined, np.ndarray):
        joined = joined.ravel(order="K")  # a weight's gradient is often a transposed array
    return measure(xp, joined.reshape((len(arrays), -1)))


def _plain_norms(xp: ArrayModule, rows: Array) -> Array:
    if rows.shape[0] == 1:
        return xp.sqrt(xp.matmul(rows, rows.T)).reshape((1,))
    return xp.sqrt((rows * rows).sum(axis=1))


def _scaled_norms(xp: ArrayModule, rows: Array) -> Array:
    """In units of each row's largest element, so that squares neither overflow nor vanish."""
    rows = xp.abs(rows)
    peak = rows.max(axis=1)
    usable = xp.isfinite(peak) & (peak > 0)
    rows /= xp.where(usable, peak, 1).reshape((-1, 1))
    rows *= rows
    norm = xp.sqrt(rows.sum(axis=1)).astype(np.float64) * peak
    return xp.where(usable, xp.minimum(norm, float(np.finfo(np.float64).max)), peak)
