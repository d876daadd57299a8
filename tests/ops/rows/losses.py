import warnings

from tests.nn.functional.calls import row, squared
from tests.ops.table import Row, exactly, integers, real

DISTANCES = ("mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss")
BCE, LOGITS = "binary_cross_entropy", "binary_cross_entropy_with_logits"
INF = float("inf")
LABELS = exactly([2, 0, 1, 2, -100], "int64")


def chances(*shape):
    return real(*shape, low=0.05, high=0.95)


def weights(*shape):
    return real(*shape, low=0.5, constant=True)


def quietly(warning_row):
    def call(T, *tensors):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return warning_row.function(T, *tensors)

    return Row(warning_row.name, call, *warning_row.data)


def reduced(how):
    rows = [row(f"{n}-{how}", real(3, 4), real(3, 4), reduction=how) for n in DISTANCES]
    rows += [
        row(f"{n}-weight-{how}", real(3, 2), real(3, 2), reduction=how, weight=weights(3, 2))
        for n in ("mse_loss", "l1_loss", "huber_loss")
    ]
    for n in ("nll_loss", "cross_entropy"):
        rows += [
            row(f"{n}-{how}", real(5, 3), LABELS, reduction=how),
            row(f"{n}-weight-{how}", real(5, 3), LABELS, weights(3), reduction=how),
            row(
                f"{n}-image-{how}",
                real(2, 5, 2, 3),
                integers(2, 2, 3),
                weights(5),
                ignore_index=1,
                reduction=how,
            ),
            row(f"{n}-unbatched-{how}", real(5), integers(), reduction=how),
        ]
    smoothed = {"label_smoothing": 0.2, "reduction": how}
    return [
        *rows,
        row(f"cross_entropy-smoothed-{how}", real(5, 3), LABELS, **smoothed),
        row(
            f"cross_entropy-all-{how}",
            real(2, 5, 3),
            integers(2, 3),
            weights(5),
            ignore_index=1,
            **smoothed,
        ),
        row(f"cross_entropy-soft-{how}", real(4, 3), chances(4, 3), reduction=how),
        row(f"cross_entropy-soft-unbatched-{how}", real(3), chances(3), weights(3), reduction=how),
        row(
            f"cross_entropy-soft-all-{how}", real(2, 3, 4), chances(2, 3, 4), weights(3), **smoothed
        ),
        row(f"{BCE}-{how}", chances(3, 2), chances(3, 2), weights(2), reduction=how),
        row(
            f"{LOGITS}-{how}",
            real(3, 2),
            chances(3, 2),
            weights(3, 1),
            reduction=how,
            pos_weight=weights(2),
        ),
        quietly(row(f"kl_div-{how}", real(3, 2), chances(3, 2), reduction=how)),
    ]


ROWS = [each for how in ("mean", "sum", "none") for each in reduced(how)]
ROWS += [row(f"{n}-0d", chances(), chances()) for n in (*DISTANCES, BCE, LOGITS)]
ROWS += [row(f"{n}-empty", real(0), real(0), smooth=False) for n in (*DISTANCES, BCE, LOGITS)]
ROWS += [quietly(row(f"{n}-broadcast", real(3, 1), real(3))) for n in DISTANCES]
ROWS += [
    row(f"{n}-kinks", exactly([0, 1, -1]), exactly([0, 0, 0]), smooth=False) for n in DISTANCES
]
ROWS += [
    row("smooth_l1_loss-beta", real(9), real(9), beta=0.5),
    row("smooth_l1_loss-beta-0", real(9), real(9), beta=0),
    row("huber_loss-delta", real(9), real(9), delta=0.5),
    row(
        "cross_entropy-masked",
        exactly([[0, -INF, 1], [-INF, 2, 900]]),
        exactly([0, 1], "int64"),
        smooth=False,
    ),
    row(
        "cross_entropy-masked-ignored",
        exactly([[0, 1], [-INF, 2]]),
        exactly([0, -100], "int64"),
        smooth=False,
    ),
    row("cross_entropy-all-ignored", real(2, 3), exactly([-100, -100], "int64"), smooth=False),
    row("cross_entropy-one-label", real(5, constant=True), integers(1), reduction="none"),
    row("cross_entropy-empty", real(0, 3), integers(0), smooth=False),
    row("cross_entropy-uint8", real(3, 5), integers(3, dtype="uint8")),
    row(f"{BCE}-ends", exactly([0, 1, 0, 1]), exactly([0, 0, 1, 1], constant=True), smooth=False),
    row(f"{LOGITS}-far", exactly([0, 0, -900, 900]), exactly([0, 1, 1, 0]), smooth=False),
    row("kl_div-batchmean", real(3, 2), chances(3, 2), reduction="batchmean"),
    row("kl_div-broadcast", real(3, 2), chances(2), reduction="batchmean"),
    row("kl_div-log", real(3, 2), real(3, 2), reduction="sum", log_target=True),
    row("kl_div-zero", real(2), exactly([0, 1], constant=True), reduction="sum"),
]
ROWS += squared(
    ROWS,
    "nll_loss-image-mean",
    "nll_loss-weight-none",
    "cross_entropy-all-mean",
    "cross_entropy-soft-all-none",
    "mse_loss-mean",
)
