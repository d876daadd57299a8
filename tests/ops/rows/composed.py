"""Functions that are written with other ops."""

from tests.ops.table import Row, integers, real

ROWS = [
    Row("trapezoid", lambda T, y: T.trapezoid(y), real(2, 5)),
    Row("trapezoid-dx", lambda T, y: T.trapezoid(y, dx=0.3, dim=0), real(4, 2, 3)),
    Row("trapezoid-x", lambda T, y, x: T.trapezoid(y, x, dim=0), real(4, 2, 3), real(4)),
    Row("trapezoid-broadcast", lambda T, y, x: T.trapezoid(y, x, dim=1), real(2, 4, 3), real(4, 1)),
    Row("trapezoid-one", lambda T, y: T.trapezoid(y), real(2, 1)),
    Row("trapezoid-integers", lambda T, y: T.trapezoid(y), integers(5)),
    Row("cross", lambda T, a, b: T.cross(a, b, dim=0), real(3, 3), real(3, 3)),
    Row("cross-vectors", lambda T, a, b: a.cross(b, -1), real(3), real(3)),
    Row("cross-broadcast", lambda T, a, b: T.linalg.cross(a, b), real(3, 3), real(1, 3)),
    Row("cartesian_prod", lambda T, *x: T.cartesian_prod(*x), real(2), real(3), real(2)),
    Row("cartesian_prod-one", lambda T, x: T.cartesian_prod(x), integers(3)),
    Row("cartesian_prod-empty", lambda T, *x: T.cartesian_prod(*x), real(2), real(0)),
    Row("rot90-dims", lambda T, x: x.rot90(1, (-1, 0)), real(2, 3, 4)),
    *[Row(f"rot90-{k}", lambda T, x, k=k: T.rot90(x, k), real(2, 3)) for k in range(-1, 5)],
]
