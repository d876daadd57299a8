from math import inf, nan

import numpy as np

from tests.ops.table import Row, exactly, integers, mask, real

EDGES = [-inf, -1, 0, 1, 1 + 1e-6, inf, nan]
LEFT, RIGHT = exactly([[x] for x in EDGES]), exactly(EDGES)


def compared(T, a, b):
    return a == b, a != b, a < b, a <= b, a > 1.5, a >= b


def logic(T, a, b):
    return a.logical_and(b), a.logical_or(b), a.logical_xor(b), a.logical_not()


def every_triple(values):
    return [exactly(grid.ravel()) for grid in np.meshgrid(values, values, values)]


ROWS = [
    Row("comparisons", compared, integers(4, 3, high=3), integers(3, high=3)),
    Row("comparisons-edges", compared, LEFT, RIGHT, smooth=False),
    Row(
        "isclose",
        lambda T, a, b: (a.isclose(b), a.isclose(b, 0, 1, True)),
        LEFT,
        RIGHT,
        smooth=False,
    ),
    Row(
        "isclose-integers",
        lambda T, a, b: a.isclose(b, atol=1),
        integers(9, dtype=np.uint8),
        integers(9, dtype=np.uint8),
    ),
    Row(
        "isnan",
        lambda T, x: (x.isnan(), x.isinf(), x.isfinite(), x.isposinf(), x.isneginf()),
        RIGHT,
        smooth=False,
    ),
    Row("logical", logic, LEFT, integers(7, high=2), smooth=False),
    Row("bitwise", lambda T, a, b: (a & b, a | b, a ^ b, ~a, True ^ a), mask(5), mask(5)),
    Row(
        "bitwise-integers",
        lambda T, a, b: (a & b, a | 3, ~a, a << b, a >> 1),
        integers(5, low=-9),
        integers(5),
    ),
    Row("masked_fill", lambda T, x, m, v: x.masked_fill(m, v), real(2, 3), mask(3), real()),
    Row("masked_fill-edges", lambda T, x, m: x.masked_fill(m, 0), LEFT, mask(7), smooth=False),
    Row("where", lambda T, m, a, b: T.where(m, a, b), mask(4, 3), real(3), real(2, 1, 1)),
    Row("where-0d", lambda T, m, a, b: a.where(m, b), mask(), real(), real()),
    Row("where-empty", lambda T, m, a: T.where(m, a, 0), mask(0, 3), real(3)),
    Row(
        "where-numbers",
        lambda T, m, a: (T.where(m, 2, a), T.where(m, 1, 0), T.where(m, 1.5, 0)),
        mask(5),
        real(5),
    ),
    Row("clamp", lambda T, x: (x.clamp(-1, 1), x.clamp(min=0), x.clamp(max=0.5)), real(3, 4)),
    Row("clamp-0d", lambda T, x: x.clamp(0, 1), real()),
    Row("clamp-empty", lambda T, x: x.clamp(0, 1), real(0, 2)),
    Row(
        "clamp-tensors",
        lambda T, x, a, b: (x.clamp(a, b), x.clamp(a), x.clamp(max=b)),
        real(6, 5),
        real(5),
        real(6, 1),
    ),
    Row(
        "clamp-edges",
        lambda T, x: (x.clamp(-1, 1), x.clamp(0), x.clamp_max(0), x.clamp(1, 0)),
        RIGHT,
        smooth=False,
    ),
    Row(
        "clamp-ties",
        lambda T, x, a, b: (x.clamp(a, b), x.clamp(a), x.clamp(max=b)),
        *every_triple([0, 1, 2, nan]),
        smooth=False,
    ),
]
