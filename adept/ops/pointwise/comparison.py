"""Comparisons, tests and logic. None of them has a gradient."""

from __future__ import annotations

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Elementwise, Promotion
from adept.ops.onnx_form import Builder, Wire, operator


class Eq(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a == b

    onnx = operator("Equal")


class Ne(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a != b

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return ~a.eq(b)


class Lt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a < b

    onnx = operator("Less")


class Le(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a <= b

    onnx = operator("LessOrEqual")


class Gt(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a > b

    onnx = operator("Greater")


class Ge(Elementwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a >= b

    onnx = operator("GreaterOrEqual")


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

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        close = a.eq(b)
        if not a.is_float:
            a, b = a.cast("float64"), b.cast("float64")
        gap = abs(a - b)
        close = close | (~gap.isinf() & (gap <= self.atol + self.rtol * abs(b)))
        return close | (a.isnan() & b.isnan()) if self.equal_nan else close


class Isnan(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isnan(x)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.isnan()


class Isinf(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isinf(x)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return x.isinf()


class Isfinite(Elementwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.isfinite(x)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return ~(x.isnan() | x.isinf())


class Logical(Elementwise):
    """Logic on any dtype: whatever is not zero is true."""

    promotion = Promotion.NONE


class LogicalAnd(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_and(a, b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a.cast(bool) & b.cast(bool)


class LogicalOr(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_or(a, b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a.cast(bool) | b.cast(bool)


class LogicalXor(Logical):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return xp.logical_xor(a, b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a.cast(bool) ^ b.cast(bool)


class LogicalNot(Logical):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return xp.logical_not(x)

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return ~x.cast(bool)


class Bitwise(Elementwise):
    """Logic on each bit of integers, or on booleans."""

    def bits(self, x: Array) -> Array:
        if isinstance(x, float) or (hasattr(x, "dtype") and x.dtype.kind == "f"):
            raise RuntimeError(
                f"{self.name} takes booleans and integers, not floats. Comparisons need brackets "
                "when they are combined: (x > 0) & (x < 1)."
            )
        return x


def _onnx_shift(a: Wire, by: Wire, direction: str) -> Wire:
    """ONNX shifts only unsigned integers."""
    by = by.cast("int64")
    shifted = a.cast("uint64").op("BitShift", by.cast("uint64"), direction=direction)
    return ((by < 0) | (by > 63)).where(0, shifted.cast("int64"))


class BitwiseAnd(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) & self.bits(b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a & b if a.dtype == bool else a.op("BitwiseAnd", b)


class BitwiseOr(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) | self.bits(b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a | b if a.dtype == bool else a.op("BitwiseOr", b)


class BitwiseXor(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) ^ self.bits(b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return a ^ b if a.dtype == bool else a.op("BitwiseXor", b)


class BitwiseLeftShift(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) << self.bits(b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        return _onnx_shift(a, b, "LEFT")


class BitwiseRightShift(Bitwise):
    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return self.bits(a) >> self.bits(b)

    def onnx(self, ox: Builder, a: Wire, b: Wire) -> Wire:
        signs = -(a < 0).cast("int64")  # flipping a negative number's bits makes zeros of its ones
        return _onnx_shift(a.cast("int64").op("BitwiseXor", signs), b, "RIGHT").op(
            "BitwiseXor", signs
        )


class BitwiseNot(Bitwise):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        if x.dtype.kind == "f":
            raise TypeError("~ inverts booleans and integers, not floats. Convert with .bool().")
        return ~x

    def onnx(self, ox: Builder, x: Wire) -> Wire:
        return ~x if x.dtype == bool else x.op("BitwiseNot")
