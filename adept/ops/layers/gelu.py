"""GELU: `x * Φ(x)`, where Φ is the standard normal distribution function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.graph.op import derivative
from adept.ops.half import narrow, wide
from adept.ops.layers.activations import Activation

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

DENSITY_AT_0 = 1 / math.sqrt(2 * math.pi)
# Φ(x) = 1 / (1 + exp(x * P(x²))) for these polynomials P, highest power first. The first is a
# minimax fit, within 7e-8 of both Φ(x) and x * Φ(x), and far quicker than SciPy's erf.
FLOAT32_FIT = (
    -3.618728244e-09, 2.672938103e-07, -7.946227592e-06, 1.105558918e-04, 6.590949281e-05,
    -7.266782265e-02, -1.595768985,
)  # fmt: skip
TANH_FORM = (-4 * DENSITY_AT_0 * 0.044715, -4 * DENSITY_AT_0)
BLOCK = 1 << 15  # elements; a few arrays of this size fit the processor's cache


def _in_blocks(
    xp: ArrayModule, kernel: Callable[..., tuple[Array, ...]], results: int, *inputs: Array
) -> tuple[Array, ...]:
    """`kernel(*inputs)`. On the CPU it fills its results a block at a time, so passes are cheap."""
    first = inputs[0]
    if not isinstance(first, np.ndarray):
        return kernel(*inputs)
    outputs = tuple([xp.empty(first.shape, dtype=first.dtype) for _ in range(results)])
    flat = [array.ravel() for array in (*inputs, *outputs)]
    for start in range(0, first.size, BLOCK):
        kernel(*[array[start : start + BLOCK] for array in flat])
    return outputs


def _gated(xp: ArrayModule, x: Array, polynomial: Sequence[float]) -> tuple[Array, Array]:
    """`x * Φ(x)` and `Φ(x)`."""

    def kernel(x: Array, out: Array = None, cdf: Array = None) -> tuple[Array, Array]:
        squares = xp.multiply(x, x, out=out)
        cdf = xp.multiply(squares, polynomial[0], out=cdf)
        for coefficient in polynomial[1:-1]:
            cdf += coefficient
            cdf *= squares
        cdf += polynomial[-1]
        cdf *= x
        xp.exp(cdf, out=cdf)
        cdf += 1.0
        xp.divide(1.0, cdf, out=cdf)
        return xp.multiply(x, cdf, out=squares), cdf

    out, cdf = _in_blocks(xp, kernel, 2, wide(x))
    return narrow(out, x), narrow(cdf, x)


class Gelu(Activation):
    on_arrays = True
    caches = ("cdf",)

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        if isinstance(x, np.ndarray) and x.itemsize < 8:
            return _gated(xp, x, FLOAT32_FIT)
        cdf = 0.5 + 0.5 * xp.erf(x * math.sqrt(0.5))
        return x * cdf, cdf

    @derivative("(1 + erf({x} / sqrt(2))) / 2 + {x} * exp(-{x}**2 / 2) / sqrt(2 * pi)")
    def grad_x(self, grad: Tensor, x: Tensor, cdf: Tensor) -> Tensor:
        return GeluBackward().apply(grad, x, cdf)


class GeluBackward(Activation):
    """`g * (Φ(x) + x * Φ'(x))`. `cdf` is Φ(x), kept from the forward pass."""

    def forward(self, xp: ArrayModule, g: Array, x: Array, cdf: Array) -> Array:
        def kernel(g: Array, x: Array, cdf: Array, out: Array = None) -> tuple[Array]:
            out = xp.multiply(x, x, out=out)
            out *= -0.5
            xp.exp(out, out=out)
            out *= x
            out *= DENSITY_AT_0
            out += cdf
            out *= g
            return (out,)

        return _in_blocks(xp, kernel, 1, g, x, cdf)[0]

    @derivative("{cdf} + {x} * exp(-{x}**2 / 2) / sqrt(2 * pi)")
    def grad_g(self, grad: Tensor, x: Tensor, cdf: Tensor) -> Tensor:
        return self.apply(grad, x, cdf)

    @derivative("{g} * (2 - {x}**2) * exp(-{x}**2 / 2) / sqrt(2 * pi)")
    def grad_x(self, grad: Tensor, g: Tensor, x: Tensor) -> Tensor:
        squares = x * x  # this counts the way through `cdf` too, which has no history of its own
        return grad * g * (2 - squares) * (-0.5 * squares).exp() * DENSITY_AT_0


class TanhGelu(Activation):
    """Φ(x) is taken to be `(1 + tanh(u)) / 2`, with `u = sqrt(2 / π) * (x + 0.044715 x³)`."""

    name = "gelu"
    variant = (("approximate", "tanh"),)
    defaults = (("approximate", "none"),)
    caches = ("cdf",)

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        return _gated(xp, x, TANH_FORM)

    @derivative(
        "let(sigmoid(u) * (1 + sigmoid(-u) * c * ({x} + 0.134145 * {x}**3)), "
        "u=c * ({x} + 0.044715 * {x}**3), c=sqrt(8 / pi))"
    )
    def grad_x(self, grad: Tensor, x: Tensor, cdf: Tensor) -> Tensor:
        cubic, linear = TANH_FORM
        squares = x * x
        if x._wants_gradient():  # for a second derivative; the cached `cdf` has no history
            cdf = (-x * (cubic * squares + linear)).sigmoid()
        return grad * (cdf + cdf * (cdf - 1) * x * (3 * cubic * squares + linear))
