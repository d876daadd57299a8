"""What a step sends to one input, on the host, for the true upstream gradient or another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray, Shape
from adept.records.measure import Placed
from adept.records.passes import Pass
from adept.records.tables import Arrival


class Share(NamedTuple):
    arrival: Arrival
    amount: HostArray
    upstream: HostArray | None  # None for a seed, or if it was not kept


def on_host(placed: Placed | None) -> HostArray | None:
    return placed and np.asarray(placed[1]._backend.download(placed[0]), np.float64)


def recorded_share(record: Pass, arrival: Arrival) -> Share | None:
    """None if it was not kept whole."""
    amount, upstream = on_host(arrival.gradient.placed()), None
    if arrival.call is not None and len(arrival.call.results) == 1:
        came = record.flow.steps[arrival.step - 1].upstream[0]
        upstream = None if came is None else on_host(came.placed())
    return None if amount is None else Share(arrival, amount, upstream)


def pushed_back(
    record: Pass, arrival: Arrival, upstreams: Sequence[HostArray | None]
) -> HostArray | None:
    """What would arrive if a step's results had these gradients, before any sum over a broadcast.

    None if the op cannot run again, or not on gradients of these shapes.
    """
    call, evaluator = arrival.call, record.evaluator
    if call is None or evaluator is None:
        return None
    total: HostArray = np.zeros(())
    came = record.flow.steps[arrival.step - 1].upstream
    for result, (value, data, upstream) in enumerate(zip(call.outputs, came, upstreams)):
        if upstream is None or data is None:
            continue
        placed = data.device._backend.upload(np.asarray(upstream, value.dtype)), data.device
        try:
            share = on_host(evaluator.vjp(call, arrival.position, placed, result))
        except (RuntimeError, ValueError, IndexError):
            if upstream.shape == value.shape:
                raise
            return None
        if share is None:
            return None
        total = total + share
    return total


def broadcasts_to(shape: Shape, larger: Shape) -> bool:
    pairs = zip(shape[::-1], larger[::-1])
    return len(shape) <= len(larger) and all(own in (1, other) for own, other in pairs)


def summed_to(array: HostArray, shape: Shape) -> HostArray:
    """Summed over the axes along which something of `shape` was broadcast."""
    array = np.sum(array, tuple(range(array.ndim - len(shape))))
    ones = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(np.sum(array, ones, keepdims=True))
