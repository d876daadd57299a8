"""Reducing arrays to numbers on their own devices, and fetching the numbers together."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import CPU, Device
from adept.tracing.looking.measure import Placed

_LEAST_TRUSTED = 1e-14  # below this norm, float32 squares start to vanish

Reduction = Callable[..., Array]  # from `xp` and some arrays to one number
Pass = tuple[Collection[Placed], Collection[Placed]]  # its losses and its gradients


class Reading(NamedTuple):
    """Asks for the norm of an array, or of the difference of two."""

    device: Device
    arrays: Sequence[Array]


def vitals(passes: Sequence[Pass]) -> list[tuple[float | None, float]]:
    """Each pass's loss, and the sum of its gradients' squares, which any inf or NaN spoils."""
    jobs: list[tuple[Reduction, Device, Sequence[Array]]] = []
    for losses, gradients in passes:
        jobs += [(_total, device, [array]) for array, device in losses]
        jobs += [(_squares, device, [array]) for array, device in gradients]
    numbers = iter(_fetch(jobs))
    return [
        (
            sum(itertools.islice(numbers, len(losses))) if losses else None,
            sum(itertools.islice(numbers, len(gradients))),
        )
        for losses, gradients in passes
    ]


def vitals_on_host(
    losses: Collection[Placed], gradients: Collection[Placed]
) -> tuple[float | None, float]:
    """`vitals` of one pass by the short way, as the CPU has no batches to spread the cost."""

    def reduce(xp: ArrayModule) -> list[float]:
        loss = squares = 0.0
        for array, _ in losses:
            loss += float(_total(xp, array))
        for array, _ in gradients:
            squares += float(_squares(xp, array))
        return [loss, squares]

    loss, squares = CPU.backend.run(reduce)
    return loss if losses else None, squares


def norms(readings: Sequence[Reading]) -> list[float]:
    """Euclidean norms, right at any magnitude; inf or NaN only for an array that holds one."""
    found = [math.sqrt(squares) for squares in _fetch([(_squares, *each) for each in readings])]
    doubtful = [
        at
        for at, norm in enumerate(found)
        if not _LEAST_TRUSTED <= norm < math.inf and readings[at].arrays[0].size
    ]
    for at, norm in zip(doubtful, _fetch([(_careful_norm, *readings[at]) for at in doubtful])):
        found[at] = norm
    return found


def _fetch(jobs: Sequence[tuple[Reduction, Device, Sequence[Array]]]) -> list[float]:
    """The jobs' numbers, with one copy from each device."""

    def stacked(xp: ArrayModule, device: Device) -> Array:
        numbers = [reduce(xp, *arrays) for reduce, home, arrays in jobs if home is device]
        return xp.stack(numbers, dtype=np.float64)

    found = {
        device: iter(device.backend.download(device.backend.run(stacked, device)).tolist())
        for device in {device for _, device, _ in jobs}
    }
    return [next(found[device]) for _, device, _ in jobs]


def _total(xp: ArrayModule, array: Array) -> Array:
    return array.sum(dtype=np.float64) if array.ndim else array


def _squares(xp: ArrayModule, array: Array, subtracted: Array | None = None) -> Array:
    """Their sum, in one quick pass. They may overflow or vanish."""
    flat = (array if subtracted is None else array - subtracted).ravel(order="K")
    if flat.itemsize == 2:
        flat = flat.astype(np.float32)
    return flat @ flat


def _careful_norm(xp: ArrayModule, array: Array, subtracted: Array | None = None) -> Array:
    sizes = xp.abs(array if subtracted is None else array - subtracted).astype(np.float64)
    peak = sizes.max()
    usable = xp.isfinite(peak) & (peak > 0)
    norm = xp.sqrt(_squares(xp, sizes / xp.where(usable, peak, 1.0))) * peak
    return xp.where(usable, xp.minimum(norm, sys.float_info.max), peak)
