from math import inf, nan

from tests.ops.table import Row, exactly, integers, positive, real


def inside(low, high):
    return lambda *shape: real(*shape, low=low, high=high)


DOMAINS = [
    ("square exp exp2 expm1 tanh sigmoid relu abs erf sin cos atan sinh cosh", real),
    ("sign floor ceil round trunc frac deg2rad rad2deg", real),
    ("sqrt rsqrt reciprocal log log1p log2 log10", positive),
    ("tan asin acos atanh", inside(-0.9, 0.9)),
    ("logit", inside(0.1, 0.9)),
]
EDGES = exactly([-inf, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 1.5, inf, nan])

ROWS = [
    Row(
        "round-decimals", lambda T, x: (x.round(decimals=2), x.round(decimals=-1)), real(5, high=99)
    ),
    Row("logit-eps", lambda T, x: x.logit(0.2), real(9, low=-0.2, high=1.2)),
    Row(
        "logit-eps-edges",
        lambda T, x: x.logit(0.25),
        exactly([0, 0.25, 0.75, 1, nan]),
        smooth=False,
    ),
    Row("nan_to_num", lambda T, x: x.nan_to_num(), real(3)),
    Row(
        "nan_to_num-edges",
        lambda T, x: (x.nan_to_num(), x.nan_to_num(1, 2, -3)),
        EDGES,
        smooth=False,
    ),
    Row(
        "rounding-integers",
        lambda T, x: (x.floor(), x.ceil(), x.round(), x.sign()),
        integers(6, low=-3),
    ),
]
for names, data in DOMAINS:
    for name in names.split():
        ROWS += [
            Row(name, lambda T, x, name=name: getattr(T, name)(x), data(2, 3)),
            Row(f"{name}-0d", lambda T, x, name=name: getattr(x, name)(), data()),
            Row(
                f"{name}-empty",
                lambda T, x, name=name: getattr(x, name)(),
                data(0, 2),
                smooth=False,
            ),
            Row(f"{name}-edges", lambda T, x, name=name: getattr(x, name)(), EDGES, smooth=False),
        ]
