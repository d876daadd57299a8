from tests.ops.table import Row, integers, real

ROWS = [Row("sum-integers", lambda T, x: x.sum(0), integers(3, 2, dtype="uint8"))]
for name in ("sum", "mean"):
    ROWS += [
        Row(name, lambda T, x, name=name: getattr(x, name)(), real(2, 3)),
        Row(f"{name}-0d", lambda T, x, name=name: getattr(x, name)(0), real()),
        Row(f"{name}-dims", lambda T, x, name=name: getattr(T, name)(x, (-1, 0)), real(2, 3, 4)),
        Row(f"{name}-keepdim", lambda T, x, name=name: getattr(x, name)(1, True), real(2, 3, 4)),
    ]
