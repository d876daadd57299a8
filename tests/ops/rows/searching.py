import math

from tests.ops.table import Row, exactly, integers, real

NAN, INF = math.nan, math.inf
STEPS = exactly([-1, 0, 0, 1, 2], constant=True)
PROBES = exactly([[-INF, -1, 0, 0.5], [2, 3, INF, NAN]], constant=True)


def ordered(x):
    return x.sort()[0]


ROWS = [
    Row("searchsorted-number", lambda T, s: T.searchsorted(s, 0.5), STEPS),
    Row("searchsorted-0d", lambda T, s, x: T.searchsorted(s, x, out_int32=True), STEPS, real()),
    Row("searchsorted-no-values", lambda T, s, x: T.searchsorted(s, x), STEPS, real(0, 2)),
    Row("searchsorted-no-entries", lambda T, s, x: T.searchsorted(s, x), real(0), real(3)),
    Row(
        "searchsorted-batch",
        lambda T, s, x: T.searchsorted(ordered(s), x, side="right"),
        integers(2, 3, 7),
        integers(2, 3, 4),
    ),
    Row(
        "searchsorted-sorter",
        lambda T, s, x: T.searchsorted(s, x, sorter=s.argsort()),
        real(2, 8),
        real(2, 5),
    ),
    Row("bucketize-mixed", lambda T, x, s: T.bucketize(x, ordered(s)), real(9), integers(4)),
    Row("isin", lambda T, x, s: T.isin(x, s), integers(3, 4), integers(2, 2)),
    Row("isin-invert", lambda T, x, s: T.isin(x, s, invert=True), integers(9), STEPS),
    Row("isin-nan", lambda T, x, s: T.isin(x, s), PROBES, exactly([NAN, 3, NAN, INF])),
    Row("isin-numbers", lambda T, x: (T.isin(x, 2), T.isin(2, x), T.isin(x, 2.5)), integers(9)),
    Row("isin-empty", lambda T, x, s: T.isin(x, s), integers(3), integers(0)),
]
for right in (False, True):
    ROWS += [
        Row(
            f"searchsorted-{right}",
            lambda T, *a, r=right: T.searchsorted(*a, right=r),
            STEPS,
            PROBES,
        ),
        Row(f"bucketize-{right}", lambda T, *a, r=right: T.bucketize(*a, right=r), PROBES, STEPS),
    ]
