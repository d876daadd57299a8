import math

from tests.ops.table import Row, exactly, integers, mask, real

ROWS = [
    Row("unique-values", lambda T, x: x.unique(), integers(3, 4)),
    Row("unique-counts", lambda T, x: T.unique(x, return_counts=True), integers(9)),
    Row("bincount", lambda T, x: x.bincount(), integers(9, dtype="uint8")),
    Row("bincount-empty", lambda T, x: x.bincount(minlength=3), integers(0)),
    Row("bincount-weights", lambda T, x, w: x.bincount(w, 7), integers(9), real(9, constant=True)),
    Row("bincount-integer-weights", lambda T, x, w: T.bincount(x, w), integers(9), integers(9)),
]
for name in ("unique", "unique_consecutive"):
    for label, data, dim in [
        ("matrix", integers(3, 4), None),
        ("0d", integers(), None),
        ("empty", integers(0), None),
        ("bool", mask(5), None),
        ("nan", exactly([2, math.nan, 1, 1, math.nan], constant=True), None),
        ("rows", integers(9, 2, high=2), 0),
        ("last", integers(1, 2, 9, high=2), -1),
    ]:

        def everything(T, x, name=name, dim=dim):
            return getattr(T, name)(x, return_inverse=True, return_counts=True, dim=dim)

        ROWS.append(Row(f"{name}-{label}", everything, data))
