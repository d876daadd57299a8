"""Filling parameters with their first values. Each function writes in place, outside the graph."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import CPU
from adept.backend.dtypes import float64
from adept.graph.state import unobserved
from adept.tensors.arguments import need_tensors, number
from adept.tensors.creation import sampling
from adept.tensors.memory.fills import note_filled
from adept.tensors.memory.writes import store
from adept.tensors.tensor import Tensor

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_",
    "normal_", "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_",
    "xavier_uniform_", "zeros_",
]  # fmt: skip

_T = TypeVar("_T", bound=Tensor)

_GAINS = {
    **dict.fromkeys(["linear", "sigmoid"], 1.0),
    **{f"conv{kind}{n}d": 1.0 for kind in ("", "_transpose") for n in (1, 2, 3)},
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """How much to scale weights so that a signal keeps its size through this nonlinearity."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}. Use one of: {known}.")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed one output, and how many outputs one input feeds."""
    if tensor.ndim < 2:
        raise ValueError(
            f"Fan in and fan out need a weight of 2 or more dimensions, not {tensor.ndim}. "
            "Initialise a bias with zeros_ or uniform_."
        )
    outputs, inputs, *kernel = tensor.shape
    return inputs * math.prod(kernel), outputs * math.prod(kernel)


def _fill(tensor: _T, values: HostArray) -> _T:
    need_tensors("init", tensor)
    store(tensor, tensor.device._backend.upload(values.astype(tensor.dtype.numpy, order="C")))
    return tensor


def uniform_(tensor: _T, a: float = 0.0, b: float = 1.0, generator: Any = None) -> _T:
    """Fill with numbers drawn evenly from `a` to `b`."""
    with unobserved():
        tensor.uniform_(a, b, generator=generator)
    return tensor


def normal_(tensor: _T, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> _T:
    """Fill from a normal distribution."""
    with unobserved():
        tensor.normal_(mean, std, generator=generator)
    return tensor


def trunc_normal_(
    tensor: _T,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> _T:
    """Fill from the part of a normal distribution that lies between `a` and `b`."""
    from scipy.stats import truncnorm  # slow to import

    if not (a < b and std > 0):
        raise ValueError(f"trunc_normal_ needs a < b and std > 0, not a={a}, b={b}, std={std}.")
    with unobserved():
        quantiles = sampling.rand(
            tensor.shape, dtype=float64, device=CPU, generator=generator
        ).numpy()
    values = truncnorm.ppf(quantiles, (a - mean) / std, (b - mean) / std, mean, std)
    return _fill(tensor, np.asarray(values))


def constant_(tensor: _T, val: float) -> _T:
    """Fill with one number."""
    need_tensors("constant_", tensor)
    val = number(val, "val")
    with unobserved():
        filled = tensor.new_full(tensor.shape, val)
    store(tensor, filled._frozen_array())
    note_filled(tensor)
    return tensor


def zeros_(tensor: _T) -> _T:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: _T) -> _T:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: _T) -> _T:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_ needs 2 dimensions, not {tensor.ndim}.")
    return _fill(tensor, np.eye(tensor.shape[0], tensor.shape[1]))


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: _T, gain: float = 1.0, generator: Any = None) -> _T:
    """Fill evenly, with variance gain² · 2 / (fan in + fan out). Suits tanh and sigmoid."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: _T, gain: float = 1.0, generator: Any = None) -> _T:
    """Fill normally, with variance gain² · 2 / (fan in + fan out). Suits tanh and sigmoid."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor)))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, a) / math.sqrt(max(fans[mode.lower()], 1))


def kaiming_uniform_(
    tensor: _T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> _T:
    """Fill evenly, with variance gain² / fan. Suits ReLU; `a` is a leaky one's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: _T,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> _T:
    """Fill normally, with variance gain² / fan. Suits ReLU; `a` is a leaky one's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: _T, gain: float = 1, generator: Any = None) -> _T:
    """Fill with a random matrix whose rows or columns, whichever are fewer, are orthonormal."""
    if tensor.ndim < 2:
        raise ValueError(f"orthogonal_ needs 2 or more dimensions, not {tensor.ndim}.")
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    with unobserved():
        tall = (max(rows, columns), min(rows, columns))
        q, r = np.linalg.qr(
            sampling.randn(tall, dtype=float64, device=CPU, generator=generator).numpy()
        )
    q = q * np.sign(np.diagonal(r)) * gain  # without the signs, QR favours some directions
    return _fill(tensor, (q.T if rows < columns else q).reshape(tensor.shape))


def dirac_(tensor: _T, groups: int = 1) -> _T:
    """Fill a convolution's weight so that it passes on as many of its channels as it can."""
    if tensor.ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"dirac_ needs 3 to 5 dimensions, with a multiple of {groups} first.")
    values, per_group = np.zeros(tensor.shape), tensor.shape[0] // groups
    centre = [size // 2 for size in tensor.shape[2:]]
    index: Any = (..., *centre)
    values[index] = np.tile(np.eye(per_group, tensor.shape[1]), (groups, 1))
    return _fill(tensor, values)
