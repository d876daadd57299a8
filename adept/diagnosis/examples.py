"""One element that shows what went wrong, and the usual remedy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.records.measure import Placed, download_together

Index = tuple[int, ...]

_POSITIVE = "keep its input positive, as with .clamp(min=1e-8)"
_INSIDE = "keep its input strictly inside its domain with .clamp(...)"
_NONZERO = "add a small epsilon to the divisor"
_SMALLER = "keep its input smaller, as by subtracting the maximum or using logsumexp"
_VARIED = "it needs at least two elements that differ, or use (var + 1e-8).sqrt()"
_UNMASKED = "leave at least one entry of each row unmasked"

REMEDIES = {
    **dict.fromkeys(["sqrt", "rsqrt", "log2", "log10", "pow"], _POSITIVE),
    **dict.fromkeys(["asin", "acos", "atanh", "logit", "log1p"], _INSIDE),
    **dict.fromkeys(["div", "reciprocal", "addcdiv", "remainder", "fmod"], _NONZERO),
    **dict.fromkeys(["exp", "exp2", "expm1", "sinh", "cosh"], _SMALLER),
    **dict.fromkeys(["std", "var"], _VARIED),
    **dict.fromkeys(["softmax", "log_softmax", "cross_entropy", "logsumexp"], _UNMASKED),
    "log": f"{_POSITIVE}, or use log_softmax or a loss that takes logits",
}
OVERFLOW_REMEDY = "scale the numbers down, or use a wider dtype"
MASK_REMEDY = "masking the result is too late, as 0 times inf or NaN is NaN, so mask the input"


def first_non_finite(placed: Placed, only_nan: bool = False) -> tuple[Index, float]:
    """The position and value of an inf or NaN."""
    array, device = placed

    def find(xp: ArrayModule) -> Array:
        flat = array.ravel()
        at = (xp.isnan(flat) if only_nan else ~xp.isfinite(flat)).argmax().reshape((1,))
        return xp.concatenate([at.astype(np.float64), xp.take(flat, at).astype(np.float64)])

    at, x = device._backend.download(device._backend.run(find)).tolist()
    return tuple(int(i) for i in np.unravel_index(int(at), array.shape)), x


def index_within(shape: Shape, index: Index) -> Index:
    """The element of an operand that broadcasting carried to `index`."""
    return tuple(i if size > 1 else 0 for i, size in zip(index[len(index) - len(shape) :], shape))


def elements_at(arrays: Sequence[Placed], index: Index) -> list[float]:
    """Each array's element at `index`, after broadcasting."""

    def pick(xp: ArrayModule, array: Array) -> Array:
        return array[(*(slice(i, i + 1) for i in index_within(array.shape, index)), ...)].ravel()

    picked = [(device._backend.run(pick, array), device) for array, device in arrays]
    return [float(host[0]) for host in download_together(picked)]
