import operator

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
