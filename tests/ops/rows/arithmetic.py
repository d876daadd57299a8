import operator
from math import inf, nan

import numpy as np

from tests.ops.table import Row, exactly, integers, positive, real

ROWS = []
for name in ("add", "sub", "mul", "truediv", "pow"):
    op = getattr(operator, name)
    ROWS += [
        Row(name, lambda T, a, b, op=op: op(a, b), positive(2, 3), positive(2, 3)),
        Row(
            f"{name}-broadcast", lambda T, a, b, op=op: op(a, b), positive(2, 1), positive(4, 1, 3)
        ),
        Row(f"{name}-0d", lambda T, a, b, op=op: op(a, b), positive(), positive()),
        Row(f"{name}-empty", lambda T, a, b, op=op: op(a, b), positive(0, 3), positive(3)),
        Row(f"{name}-number", lambda T, a, op=op: (op(a, 2), op(1.5, a)), positive(3)),
        Row(f"{name}-integers", lambda T, a, b, op=op: op(a, b), positive(3), integers(3, low=1)),
    ]
ROWS += [
    Row("neg", lambda T, x: -x, real(2, 3)),
    Row("add-alpha", lambda T, a, b: (T.add(a, b, alpha=2), a.sub(b, alpha=3)), real(3), real(3)),
    Row(
        "pow-zeros",
        lambda T, a, b: a**b,
        exactly([0, 0, 0, 2]),
        exactly([0, 1, 2, 0]),
        smooth=False,
    ),
]

EDGES = [-inf, -3, -2, -0.5, 0, 0.5, 1, 2, 3, inf, nan]
BINARY = {
    "floor_divide": lambda T, a, b: T.div(a, b, rounding_mode="floor"),
    "div-trunc": lambda T, a, b: T.div(a, b, rounding_mode="trunc"),
    **{
        name: lambda T, a, b, name=name: getattr(T, name)(a, b)
        for name in ("remainder", "fmod", "atan2", "logaddexp", "maximum", "minimum")
    },
}
for name, function in BINARY.items():
    ROWS += [
        Row(name, function, real(2, 1, low=-5, high=5), real(4, 1, 3)),
        Row(f"{name}-0d", function, real(), real()),
        Row(f"{name}-empty", function, real(0, 3), real(3), smooth=False),
        Row(
            f"{name}-edges",
            function,
            exactly(EDGES * 11),
            exactly(np.repeat(EDGES, 11)),
            smooth=False,
        ),
    ]
for name in ("mul", "div", "pow"):
    ROWS += [
        Row(
            f"{name}-edges",
            lambda T, a, b, name=name: getattr(T, name)(a, b),
            exactly(EDGES * 11),
            exactly(np.repeat(EDGES, 11)),
            smooth=False,
        )
    ]
for number in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 2.5):
    ROWS += [
        Row(
            f"pow-edges-exponent-{number}",
            lambda T, x, n=number: x**n,
            exactly(EDGES),
            smooth=False,
        ),
        Row(f"pow-edges-base-{number}", lambda T, x, n=number: n**x, exactly(EDGES), smooth=False),
    ]
ROWS += [
    Row("pow-cube", lambda T, x: x**3, real(4)),
    Row("remainder-number", lambda T, x: (x % 0.7, x % -2, x.fmod(0.7)), real(5)),
    Row(
        "integer-division",
        lambda T, a, b: (
            a // b,
            a % b,
            a.fmod(b),
            a.div(b, rounding_mode="trunc"),
            -7 // b,
            a % -2,
        ),
        integers(9, 1, low=-9, high=9),
        exactly([-3, -1, 2, 4], np.int64),
    ),
    Row(
        "integer-powers",
        lambda T, a, b: (a**b, 2**b),
        exactly([[-2], [-1], [0], [1], [3]], np.int64),
        exactly([-2, -1, 0, 1, 3], np.int64),
    ),
    Row("addcmul", lambda T, x, a, b: T.addcmul(x, a, b, value=0.3), real(3), real(2, 1), real()),
    Row("addcdiv", lambda T, x, a, b: x.addcdiv(a, b, value=-2), real(3), real(2, 1), positive(3)),
    Row("lerp", lambda T, a, b, w: T.lerp(a, b, w), real(2, 3), real(3), real(4, 1, 1)),
    Row("lerp-number", lambda T, a, b: (a.lerp(b, 0.1), a.lerp(b, 0.9)), real(), real(3)),
]
