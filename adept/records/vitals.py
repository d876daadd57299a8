"""The quick check of each iteration: its loss, and a number that an inf or NaN gradient spoils."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray
from adept.backend.cpu import QUIET
from adept.backend.devices import Device
from adept.records.iterations import Iteration, Vitals
from adept.records.measure import download_together


def on_host(iteration: Iteration) -> tuple[float | None, float]:
    """Its `Vitals` by the short way, as the CPU has no batches to spread the cost."""
    return QUIET.copy().run(_on_host, iteration)


def _on_host(iteration: Iteration) -> tuple[float | None, float]:
    loss = sum([float(_total(array)) for array, _ in iteration.losses])
    squares = squares_on_host([array for array, _ in iteration.gradients.values()])
    return loss if iteration.losses else None, squares


def squares_on_host(arrays: Sequence[HostArray]) -> float:
    """Call it with NumPy's warnings off."""
    squares = 0.0
    for array in arrays:
        flat = array.ravel("K") if array.itemsize > 2 else array.astype(np.float32).ravel("K")
        squares += float(flat.dot(flat))
    return squares


def together(iterations: Sequence[Iteration]) -> list[Vitals]:
    """With one copy from each device."""

    def reduce(xp: ArrayModule, each: Iteration, device: Device) -> Array:
        numbers = [_total(array) for array, home in each.losses if home is device]
        numbers += [_squares(array) for array, home in each.gradients.values() if home is device]
        return xp.stack(numbers, dtype=np.float64)

    parts = [
        (each, device)
        for each in iterations
        for device in {device for _, device in (*each.losses, *each.gradients.values())}
    ]
    fetched = download_together([(d._backend.run(reduce, each, d), d) for each, d in parts])
    losses, squares = dict.fromkeys(iterations, 0.0), dict.fromkeys(iterations, 0.0)
    for (each, device), numbers in zip(parts, fetched):
        count, listed = sum(home is device for _, home in each.losses), numbers.tolist()
        losses[each] += sum(listed[:count])
        squares[each] += sum(listed[count:])
    return [Vitals(losses[each] if each.losses else None, squares[each]) for each in iterations]


def _total(array: Array) -> Array:
    return array.sum(dtype=np.float64) if array.ndim else array


def _squares(array: Array) -> Array:
    flat = array.ravel(order="K")
    if flat.itemsize == 2:
        flat = flat.astype(np.float32)
    return flat.dot(flat) if type(flat) is np.ndarray else flat @ flat  # `dot` has less overhead
