import math

import numpy as np

from tests.ops.table import Data, Row, exactly, real


def regular(*shape):
    """Matrices far from singular, with a positive determinant."""
    return Data(lambda rng: rng.uniform(-1, 1, shape) + 3 * np.eye(shape[-1]))


def cofactor_det(T, x):
    """PyTorch's own det has a gradient of 0 at a singular matrix."""
    return (x[..., 0, :] * T.linalg.cross(x[..., 1, :], x[..., 2, :])).sum(-1)


ROWS = []
for shape in [(3, 3), (2, 2, 2), (1, 1), (0, 2, 2), (0, 0)]:
    ROWS += [
        Row(f"inv-{shape}", lambda T, x: T.linalg.inv(x), regular(*shape)),
        Row(f"det-{shape}", lambda T, x: T.linalg.det(x), regular(*shape)),
        Row(f"logdet-{shape}", lambda T, x: x.logdet(), regular(*shape)),
        Row(f"slogdet-{shape}", lambda T, x: T.linalg.slogdet(-x), regular(*shape)),
        Row(f"cholesky-{shape}", lambda T, x: T.linalg.cholesky(x @ x.mT), regular(*shape)),
    ]
for a, b in [
    ((3, 3), (3,)),
    ((3, 3), (3, 2)),
    ((2, 3, 3), (3,)),
    ((2, 3, 3), (2, 3)),
    ((3, 3), (2, 3, 1)),
    ((2, 1, 3, 3), (2, 3, 2)),
]:
    ROWS.append(Row(f"solve-{a}-{b}", lambda T, a, b: T.linalg.solve(a, b), regular(*a), real(*b)))
for n in (-2, 0, 1, 5):
    ROWS.append(
        Row(
            f"matrix_power-{n}",
            lambda T, x, n=n: T.linalg.matrix_power(x / 3, n) + x,
            regular(2, 2, 2),
        )
    )
for order in (None, "fro", "nuc", 2, -2, 1, -1, math.inf, -math.inf):
    ROWS += [
        Row(f"linalg.norm-{order}", lambda T, x, o=order: T.linalg.norm(x, o), real(2, 3)),
        Row(
            f"linalg.norm-{order}-dims",
            lambda T, x, o=order: T.linalg.norm(x, o, (-1, 0), True),
            real(2, 3, 4),
        ),
    ]
SINGULAR = [
    [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
    [[1, 2, 4], [1, 2, 4], [1, 2, 4]],
    [[2, 0, 1], [0, 1, 0], [1, 1, 3]],
]
ROWS += [
    Row("det-singular", lambda T, x: x.det(), exactly(SINGULAR), oracle=cofactor_det),
    Row("logdet-negative", lambda T, x: T.logdet(x), exactly([[1, 2], [3, 4]]), smooth=False),
    Row("slogdet-sign", lambda T, x: x.slogdet().sign, real(2, 2)),
    Row("solve-right", lambda T, a, b: T.linalg.solve(a, b, left=False), regular(3, 3), real(2, 3)),
    Row("cholesky-upper", lambda T, x: T.linalg.cholesky(x @ x.mT, upper=True), regular(3, 3)),
    Row("cholesky-one-triangle", lambda T, x: T.linalg.cholesky(x), regular(3, 3), smooth=False),
    Row("linalg.norm-vector", lambda T, x: T.linalg.norm(x, 3, axis=1), real(2, 3)),
    Row("svdvals-square", lambda T, x: T.linalg.svdvals(x), real(2, 3, 3)),
    Row("norm-nuc", lambda T, x: x.norm("nuc"), real(3, 2)),
    Row("vector_norm", lambda T, x: T.linalg.vector_norm(x, 1), real(2, 3, 2)),
    Row("matrix_norm", lambda T, x: T.linalg.matrix_norm(x), real(2, 3, 2)),
]
