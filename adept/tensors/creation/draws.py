"""Drawing host arrays from the common distributions. Bad arguments use up no random numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adept.backend import dtypes
from adept.backend.base import HostArray, Shape
from adept.backend.devices import CPU
from adept.backend.dtypes import DType
from adept.tensors.creation.generator import Generator, stream


def drawn_as(dtype: DType) -> Any:
    """NumPy draws float32 and float64 directly, but not half precision."""
    if not dtype.is_floating_point:
        raise RuntimeError(
            f"This distribution needs a floating-point dtype, not {dtype.name}. "
            "For random integers use randint or random_."
        )
    return np.float64 if dtype is dtypes.float64 else np.float32


def check_range(low: float, high: float) -> None:
    if not 0 <= high - low < math.inf:
        raise RuntimeError(f"A uniform range needs finite bounds, low first, not {low} and {high}.")


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise RuntimeError(f"A probability lies between 0 and 1, but got {p}.")


def _stretched(drawn: HostArray, scale: float, shift: float, dtype: DType) -> HostArray:
    if scale != 1 or shift != 0:
        with np.errstate(all="ignore"):
            drawn *= scale
            drawn += shift
    cast: HostArray = CPU._backend.cast(drawn, dtype.numpy)
    return cast


def uniform(
    shape: Shape, dtype: DType, generator: Generator | None, low: float = 0, high: float = 1
) -> HostArray:
    check_range(low, high)
    drawn = _stretched(stream(generator).random(shape, drawn_as(dtype)), high - low, low, dtype)
    if (low, high) != (0, 1) or dtype.itemsize == 2:
        drawn[drawn >= high] = low  # rounding can reach the end that is left out
    return drawn


def normal(
    shape: Shape, dtype: DType, generator: Generator | None, mean: float = 0, std: float = 1
) -> HostArray:
    if not std >= 0:
        raise RuntimeError(f"A standard deviation cannot be negative, but got {std}.")
    return _stretched(stream(generator).standard_normal(shape, drawn_as(dtype)), std, mean, dtype)


def exponential(shape: Shape, dtype: DType, generator: Generator | None, rate: float) -> HostArray:
    if not rate > 0:
        raise RuntimeError(f"An exponential distribution needs a positive rate, not {rate}.")
    return _stretched(
        stream(generator).standard_exponential(shape, drawn_as(dtype)), 1 / rate, 0, dtype
    )


def coins(shape: Shape, dtype: DType, generator: Generator | None, p: float) -> HostArray:
    check_probability(p)
    return np.asarray(stream(generator).random(shape, np.float32) < p, dtype=dtype.numpy)


def kept(shape: Shape, generator: Generator | None, p: float) -> HostArray:
    """Dropout's mask, for a rate `p`."""
    return np.asarray(stream(generator).random(shape, np.float32) >= p)


def whole_numbers(dtype: DType) -> range:
    """The run of integers that `dtype` holds exactly."""
    if dtype.is_floating_point:
        most = int(2 / dtypes.finfo(dtype).eps)
        return range(-most, most + 1)
    return (
        range(2)
        if dtype is dtypes.bool_
        else range(dtypes.iinfo(dtype).min, dtypes.iinfo(dtype).max + 1)
    )


def integers(
    shape: Shape, dtype: DType, generator: Generator | None, low: int, high: int
) -> HostArray:
    if low >= high:
        raise RuntimeError(f"There are no integers from {low} up to but not including {high}.")
    held = whole_numbers(dtype)
    if not dtype.is_floating_point and (low not in held or high - 1 not in held):
        raise RuntimeError(f"The integers from {low} to {high - 1} do not fit {dtype.name}.")
    drawn: HostArray = CPU._backend.cast(stream(generator).integers(low, high, shape), dtype.numpy)
    return drawn


def categories(
    weights: HostArray, count: int, replacement: bool, generator: Generator | None
) -> HostArray:
    """`count` indices for each row of a matrix of weights."""
    weights = weights.astype(np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(axis=1).all()):
        raise RuntimeError(
            "multinomial needs weights that are finite and not negative, with some above 0 in "
            "each row. For logits, take their softmax first."
        )
    weights /= weights.max(axis=1, keepdims=True)  # so that their sum cannot overflow
    if replacement or count == 1:
        bounds = weights.cumsum(axis=1)
        points = stream(generator).random((len(weights), count)) * bounds[:, -1:]
        found = [np.searchsorted(row, at, side="right") for row, at in zip(bounds, points)]
        return np.array(found, dtype=np.int64).reshape(points.shape)
    # Each category waits for an exponential time at its own rate, and the first to arrive win.
    with np.errstate(all="ignore"):
        waits = stream(generator).standard_exponential(weights.shape) / weights
    return np.argsort(waits, axis=1)[:, :count].astype(np.int64)
