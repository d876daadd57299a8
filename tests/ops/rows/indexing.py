from tests.ops.table import Row, integers, mask, real

ALL = slice(None)
KEYS = {
    "int": 1,
    "element": (-1, 0, 2),
    "slices": (slice(1, None), ALL, slice(0, 4, 2)),
    "none": (None, ..., 1, None),
    "list": ([0, 2, -1],),
    "int-and-list": (0, ALL, [3, 1]),
    "apart": ([0, 1], ALL, [[1], [2]]),
    "empty": slice(2, 2),
    "true": True,
}


def written(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def through_views(T, x, value):
    x = x * 2
    row = x[1]
    x.T[0][1:] = value
    row *= 3
    return x, row


ROWS = [Row(f"index-{n}", lambda T, x, k=k: x[k], real(3, 2, 4)) for n, k in KEYS.items()]
ROWS += [
    Row(f"write-{n}", lambda T, x, v, k=k: written(x, k, v), real(3, 2, 4), real())
    for n, k in KEYS.items()
    if n != "list"  # it names one row twice
]
ROWS += [
    Row("index-tensor", lambda T, x, i: x[:, i], real(2, 5), integers(3, 3)),
    Row("index-mask", lambda T, x, m: x[m], real(3, 2, 2), mask(3, 2)),
    Row("index-rows", lambda T, x: sum(row * row for row in x) + x[0], real(3, 2)),
    Row("write-mask", lambda T, x, m: written(x, m, 1.5), real(3, 2), mask(3, 2)),
    Row("write-row", lambda T, x, v: written(x, slice(1, 3), v), real(3, 2), real(1, 1, 2)),
    Row("write-views", through_views, real(3, 2), real(2)),
]
