import math

from tests.ops.table import Row, exactly, integers, mask, positive, real

INF, NAN = math.inf, math.nan
ROWS = []


def add(name, label, data, *args, smooth=True, **kwargs):
    """A row for `T.name(data, *args, **kwargs)`."""

    def function(T, x):
        return getattr(T, name)(x, *args, **kwargs)

    ROWS.append(Row(f"{name}-{label}", function, data, smooth=smooth))


for name in ("sum", "mean", "nansum", "nanmean", "amax", "amin", "var", "std", "any", "all"):
    add(name, "all", real(2, 3))
    add(name, "dims", real(2, 3, 4), (-1, 0))
    add(name, "keepdim", real(2, 3, 4), 1, keepdim=True)
    add(name, "numpy-spelling", real(2, 3), axis=-1, keepdims=True)
    if name not in ("var", "std"):
        add(name, "0d", real(), 0)
        add(name, "no-rows", real(0, 3), 1)
for name in ("sum", "mean", "softmax", "log_softmax", "var"):
    add(name, "many-short-rows", real(30, 20, 8), -1)
for name in ("sum", "prod", "cumsum", "cumprod"):
    add(name, "integers", integers(3, 2, high=200, dtype="uint8"), 0)
    add(name, "bool", mask(3, 2), 1)
    add(name, "empty", real(2, 0), 1)
for name in ("nansum", "nanmean"):
    add(name, "nan", exactly([[1, NAN, 3], [NAN, 2, NAN]]), 1, smooth=False)
for name in ("any", "all", "count_nonzero"):
    add(name, "bool", mask(4, 2), 1)
    add(name, "uint8", integers(4, 2, high=2, dtype="uint8"), 0)
    add(name, "empty", real(2, 0), 1)
    add(name, "no-dims", integers(2, 2, high=2), ())

ZEROS = exactly([[5, 0, 2, 3, 1.5], [0, 3, 0, 2, 4], [1, 2, 3, 4, 0], [0, 0, 0, 1, 2]])
add("prod", "all", real(2, 3))
add("prod", "all-zero", exactly([[2, 0], [3, 4]]))
add("prod", "keepdim", real(2, 3, 2), -2, True)
for name in ("prod", "cumprod", "cumsum"):
    add(name, "0d", real(), 0)
    add(name, "zeros", ZEROS, 1)
    add(name, "first", real(3, 2), 0)
    add(name, "one-element", real(2, 1), -1)
add("cumprod", "long", positive(2, 11), 1)
add("diff", "last", real(2, 4))
add("diff", "twice", real(4, 2), 2, 0)
add("diff", "too-often", real(2), 3)
add("diff", "bool", mask(6))
ROWS.append(Row("diff-ends", lambda T, x, a, b: x.diff(1, 0, a, b), real(3), real(1), real(2)))

for name in ("softmax", "log_softmax", "logsumexp"):
    add(name, "last", real(2, 3), -1)
    add(name, "middle", real(2, 3, 2), axis=1)
    add(name, "0d", real(), 0)
    add(name, "empty", real(2, 0), 1, smooth=False)
    add(name, "huge", exactly([[1000, 999, -1000], [-1000, -1001, -1002]]), 1, smooth=False)
    add(name, "masked", exactly([[0, -INF, 1], [-INF, -INF, -INF]]), 1, smooth=False)
    add(name, "not-finite", exactly([[0, INF], [NAN, 1]]), 1, smooth=False)
add("logsumexp", "dims", real(2, 3, 2), (0, -1), True)
add("logsumexp", "integers", integers(2, 3), 1)
ROWS.append(Row("softmax-squared", lambda T, x: x.softmax(1) ** 2, real(2, 3)))
ROWS.append(Row("log_softmax-squared", lambda T, x: x.log_softmax(1) ** 2, real(2, 3)))

for name in ("var", "std", "var_mean", "std_mean"):
    add(name, "biased", real(2, 3), False)
    add(name, "positional", real(2, 3), 1, False, True)
    add(name, "correction", real(4, 3), 0, correction=1.5)
    add(name, "0d-biased", real(), correction=0, smooth=False)
    add(name, "constant", exactly([[0.1] * 3, [1, 2, 4]]), 1, smooth=False)
for p in ("fro", 1, 2, 3, 0.5, 1.5, -1, 0, INF, -INF):
    add("norm", f"{p}", real(2, 3), p)
    add("norm", f"{p}-dim", real(2, 3, 2), p, (0, -1), True)
    add("norm", f"{p}-kinks", exactly([[0, 0, 0], [0, -2, 2], [1, -1, 3]]), p, 1, smooth=False)
add("norm", "0d", real())
add("norm", "empty", real(2, 0), dim=1)
ROWS.append(Row("dist", lambda T, a, b: a.dist(b, 3), real(2, 3), real(3)))
