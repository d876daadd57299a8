from tests.ops.table import Row, integers, mask, real

ROWS = [
    Row(
        "comparisons",
        lambda T, a, b: (a == b, a != b, a < b, a <= b, a > 1.5, a >= b),
        integers(4, 3, high=3),
        integers(3, high=3),
    ),
    Row("bitwise", lambda T, a, b: (a & b, ~a), mask(5), mask(5)),
    Row("masked_fill", lambda T, x, m, v: x.masked_fill(m, v), real(2, 3), mask(3), real()),
]
