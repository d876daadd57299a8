from tests.nn.functional.calls import row, squared
from tests.ops.table import Row, exactly, real

NAMES = (
    "relu", "relu6", "hardtanh", "leaky_relu", "elu", "gelu", "silu", "softplus", "logsigmoid",
    "tanh", "sigmoid", "selu", "mish", "hardswish",
)  # fmt: skip
KINKS = exactly([-1000, -30, -1, 0, 1, 6, 20, 30, 1000])


def dropped(T, x, name):
    """The two libraries drop different elements, so PyTorch is given ours."""
    import adept

    adept.manual_seed(0)
    function = getattr(adept.nn.functional, name)
    if T is adept:
        return function(x, 0.25)
    ones = adept.ones(*x.shape, dtype=adept.float64)
    return x * T.tensor(function(ones, 0.25).numpy().copy(), dtype=x.dtype)


ROWS = [row(name, real(3, 4, low=-7, high=7)) for name in NAMES]
ROWS += [row(f"{name}-0d", real()) for name in NAMES]
ROWS += [row(f"{name}-empty", real(0, 2)) for name in NAMES]
ROWS += [row(f"{name}-kinks", KINKS, smooth=False) for name in NAMES]
ROWS += [row(f"leaky_relu-{slope}", real(9), slope) for slope in (0, 0.3, 2, -0.5)]
ROWS += [
    Row(
        f"F.{n}-inplace",
        lambda T, x, n=n: getattr(T.nn.functional, n)(x * 2, inplace=True),
        real(9),
    )
    for n in ("relu", "relu6", "hardtanh", "leaky_relu", "elu", "silu", "selu", "mish", "hardswish")
]
ROWS += [
    Row(f"F.{n}", lambda T, x, n=n: dropped(T, x, n), real(3, 4, 2))
    for n in ("dropout", "dropout1d", "dropout2d")
]
ROWS += [
    row("elu-alpha", real(9), alpha=0.4),
    row("elu-alpha-kinks", KINKS, alpha=0.4, smooth=False),
    row("hardswish-corners", exactly([-3, 3]), smooth=False),
    row("prelu-shared", real(2, 3, 4), real(1)),
    row("prelu-channels", real(2, 3, 4), real(3)),
    row("prelu-matrix", real(2, 3), real(3)),
    row("prelu-0d", real(), real(1)),
    row("prelu-empty", real(0, 3), real(3)),
    row("prelu-kinks", KINKS, real(), smooth=False),
    row("glu", real(3, 4)),
    row("glu-dim", real(2, 3), 0),
    row("glu-empty", real(0, 2)),
    row("hardtanh-range", real(9), -0.5, 1.5),
    row("softplus-beta", real(9), beta=3, threshold=2),
    row("gelu-tanh", real(3, 4, low=-5, high=5), approximate="tanh"),
    row("gelu-tanh-0d", real(), approximate="tanh"),
    row("gelu-tanh-far", KINKS, approximate="tanh", smooth=False),
    row("softmax", real(2, 3), dim=0),
    row("log_softmax", real(2, 3), dim=-1),
    row("dropout-all", real(3), p=1.0),
    row("dropout-eval", real(3), training=False),
]
ROWS += squared(ROWS, "gelu", "gelu-tanh", "dropout")
