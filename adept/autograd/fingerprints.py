"""Telling from a few of its elements whether an array that was computed again is the same."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from adept.backend.base import Array
from adept.backend.devices import Device

Key = TypeVar("Key")

_ELEMENTS = 128
_TOLERANCE = 1e-3  # of the largest element, since sums on a GPU vary in order from run to run


class Fingerprint(NamedTuple):
    sample: Array  # stays on its device, so that taking it waits for nothing
    device: Device


def fingerprint(array: Array, device: Device) -> Fingerprint:
    steps, left = [1] * array.ndim, _ELEMENTS
    by_size = sorted(range(array.ndim), key=array.shape.__getitem__)
    for done, dim in enumerate(by_size):
        size, share = array.shape[dim] or 1, max(round(left ** (1 / (array.ndim - done))), 1)
        steps[dim] = math.ceil(size / share)
        left = max(left // math.ceil(size / steps[dim]), 1)
    spread = (*[slice((step - 1) // 2, None, step) for step in steps], ...)
    return Fingerprint(
        device._backend.run(lambda xp: array[spread].astype("float32", order="C").ravel()), device
    )


def differing(then: Mapping[Key, Fingerprint], now: Mapping[Key, Array]) -> list[Key]:
    """The keys of the arrays that do not match. It waits once for each GPU."""
    by_device: defaultdict[Device, list[Key]] = defaultdict(list)
    for key in now:
        by_device[then[key].device].append(key)
    found = []
    for device, keys in by_device.items():
        samples = [each.sample for k in keys for each in (then[k], fingerprint(now[k], device))]
        joined = device._backend.run(lambda xp, arrays: xp.concatenate(arrays), samples)
        parts = np.split(device._backend.download(joined), np.cumsum([s.size for s in samples]))
        found += [key for key, a, b in zip(keys, parts[::2], parts[1::2]) if not _agree(a, b)]
    return found


def _agree(a: Array, b: Array) -> bool:
    if a.tobytes() == b.tobytes():
        return True
    slack = _TOLERANCE * float(np.abs(a[np.isfinite(a)]).max(initial=0))
    with np.errstate(all="ignore"):
        return a.shape == b.shape and np.allclose(a, b, 0, slack, equal_nan=True)
