from tests.ops.table import Row, real

SHAPES = [
    ((2, 3), (3, 4)),
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 2, 3), (3,)),
    ((3,), (2, 3, 2)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((2, 2, 3), (3, 2)),
    ((0, 3), (3, 2)),
]
ROWS = [Row(f"matmul-{a}-{b}", lambda T, a, b: a @ b, real(*a), real(*b)) for a, b in SHAPES]
