import math

from tests.ops.table import Row, exactly, integers, mask, real

TIES = exactly([[4, 1, 4, 1, 2], [2, 2, 2, 2, 2]])
NANS = exactly([[1, math.nan, 3, math.nan], [-math.inf, 2, math.inf, 0]])
ROWS = []


def add(name, label, data, *args, **kwargs):
    """A row for `data.name(*args, **kwargs)`."""

    def function(T, x):
        return getattr(x, name)(*args, **kwargs)

    ROWS.append(Row(f"{name}-{label}", function, data, smooth=data not in (TIES, NANS)))


for name in ("max", "min", "median", "argmax", "argmin"):
    for label, data in [("", real(3, 4)), ("0d", real()), ("ties", TIES), ("nan", NANS)]:
        add(name, f"all-{label}", data)
        add(name, f"last-{label}", data, -1)
    add(name, "keepdim", real(2, 3, 2), axis=1, keepdims=True)
    add(name, "integers", integers(4, 3, dtype="int8"), 0)
    add(name, "no-rows", real(0, 3), 1)
for name in ("max", "min"):
    add(name, "bool", mask(3, 2), 0)
    add(f"a{name}", "ties", TIES, 1)
    add(f"arg{name}", "all-keepdim", real(2, 3), keepdim=True)
    ROWS.append(Row(f"{name}-of-two", lambda T, a, b, f=name: getattr(T, f)(a, b), real(2), real()))
for name in ("sort", "argsort"):
    for label, data in [("", real(3, 4)), ("0d", real()), ("ties", TIES), ("nan", NANS)]:
        add(name, f"up-{label}", data, stable=True)
        add(name, f"down-{label}", data, descending=True, stable=True)
    add(name, "first", real(3, 2, 2), 0)
    add(name, "empty", real(2, 0))
    add(name, "uint8", integers(6, dtype="uint8"), dim=0, descending=True, stable=True)
for k in (0, 1, 2, 4):
    add("topk", f"{k}", real(3, 4), k)
    add("topk", f"{k}-smallest", real(4, 2, 2), k, 0, False)
add("topk", "0d", real(), 1)
add("kthvalue", "last", real(3, 4), 2)
add("kthvalue", "keepdim", real(3, 4), 3, 0, True)
add("kthvalue", "0d", real(), 1)
add("aminmax", "dim", real(3, 4, constant=True), dim=1)
ROWS += [
    Row("max-squared", lambda T, x: x.max(1).values ** 2, real(2, 3)),
    Row("amax-squared", lambda T, x: x.amax(1) ** 2, real(2, 3)),
    Row("sort-squared", lambda T, x: x.sort(0).values ** 2, real(3, 2)),
]
