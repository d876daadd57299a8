"""Comparisons, tests and logic. None of them has a gradient."""

from __future__ import annotations

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion


class Eq(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a == b


class Ne(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a != b


class Lt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a < b


class Le(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a <= b


class Gt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a > b


class Ge(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a >= b


class Isclose(Elementwise):
    promotion = Promotion.SAME
    rtol: float
    atol: float
    equal_nan: bool

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        close = a == b  # which settles the infinities
        if a.dtype.kind != "f":
            a, b = a.astype(np.float64), b.astype(np.float64)
        gap = xp.abs(a - b)
        close = close | (xp.isfinite(gap) & (gap <= self.atol + self.rtol * xp.abs(b)))
        return close | (xp.isnan(a) & xp.isnan(b)) if self.equal_nan else close


class Isnan(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isnan(x)


class Isinf(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isinf(x)


class Isfinite(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isfinite(x)


class Logical(Elementwise):
    """Logic on any dtype: whatever is not zero is true."""

    promotion = Promotion.NONE


class LogicalAnd(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_and(a, b)


class LogicalOr(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_or(a, b)


class LogicalXor(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_xor(a, b)


class LogicalNot(Logical):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.logical_not(x)


class Bitwise(Elementwise):
    """Logic on each bit of integers, or on booleans."""

    def bits(self, x: Array) -> Array:
        if isinstance(x, float) or (hasattr(x, "dtype") and x.dtype.kind == "f"):
            raise RuntimeError(
                f"{self.name} takes booleans and integers, not floats. Comparisons need brackets "
                "when they are combined: (x > 0) & (x < 1)."
            )
        return x


class BitwiseAnd(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) & self.bits(b)


class BitwiseOr(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) | self.bits(b)


class BitwiseXor(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) ^ self.bits(b)


class BitwiseLeftShift(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) << self.bits(b)


class BitwiseRightShift(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) >> self.bits(b)


class BitwiseNot(Bitwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind == "f":
            raise TypeError("~ inverts booleans and integers, not floats. Convert with .bool().")
        return ~x
