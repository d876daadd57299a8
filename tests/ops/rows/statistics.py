from tests.ops.table import Row, exactly, real

FRACTIONS = exactly([0.1, 0.45, 0.9], constant=True)

ROWS = [
    Row("quantile", lambda T, x: T.quantile(x, 0.3), real(3, 4)),
    Row("quantile-keepdim", lambda T, x: x.quantile(1, keepdim=True), real(3, 4)),
    Row("quantile-0d", lambda T, x: x.quantile(0.5, 0), real()),
    Row("quantile-several", lambda T, x, q: x.quantile(q, 1, True), real(2, 5, 2), FRACTIONS),
    *[
        Row(
            f"quantile-{how}",
            lambda T, x, q, how=how: T.quantile(x, q, dim=0, interpolation=how),
            real(5, 2),
            FRACTIONS,
        )
        for how in ("lower", "higher", "nearest", "midpoint")
    ],
    Row("cov", lambda T, x: T.cov(x), real(3, 5)),
    Row("cov-vector", lambda T, x: x.cov(correction=0), real(5)),
    # The diagonal is 1, on the kink of a clamp.
    Row("corrcoef", lambda T, x: T.corrcoef(x).triu(1), real(3, 5)),
]
