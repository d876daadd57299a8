from tests.nn.functional.calls import row, squared
from tests.ops.table import Row, exactly, integers, real

MEAN, VAR = real(3, constant=True), real(3, low=0.5, constant=True)


def tracked(T, x, mean, var):
    mean, var = mean.clone(), var.clone()
    out = T.nn.functional.batch_norm(x, mean, var, training=True, momentum=0.3)
    return out, mean.detach(), var.detach()


def shortened(T, ids, weight):
    weight = weight.clone()
    return T.nn.functional.embedding(ids, weight, max_norm=2.0, norm_type=1), weight


ROWS = [
    row("linear", real(4, 3), real(2, 3), real(2)),
    row("linear-vector", real(3), real(2, 3), real(2)),
    row("linear-batches", real(2, 4, 3), real(5, 3), real(5)),
    row("linear-no-bias", real(4, 3), real(2, 3)),
    row("linear-weight-vector", real(4, 3), real(3)),
    row("linear-two-vectors", real(3), real(3)),
    row("linear-empty", real(2, 0, 3), real(2, 3), real(2)),
    row("linear-no-features", real(2, 0), real(3, 0), real(3)),
    row("embedding", integers(2, 6), real(5, 3)),
    row("embedding-0d", integers(), real(5, 3)),
    row("embedding-empty", integers(0), real(5, 3)),
    row("embedding-int32", integers(4, dtype="int32"), real(5, 3)),
    row("embedding-padding", integers(3, 4), real(5, 3), padding_idx=-1, smooth=False),
    row("embedding-frequency", integers(9), real(7, 3), scale_grad_by_freq=True, smooth=False),
    Row("F.embedding-max_norm", shortened, integers(6), real(7, 2, constant=True)),
    row("one_hot", integers(2, 3), 6),
    row("one_hot-inferred", exactly([0, 3, 1], "int64")),
    row("one_hot-0d", integers(), 5),
    row("one_hot-empty", integers(0), 5),
    row("layer_norm", real(2, 3, 4), (4,), real(4), real(4)),
    row("layer_norm-two-dims", real(2, 3, 4), [3, 4], real(3, 4), eps=0.1),
    row("layer_norm-bias-only", real(2, 4), (4,), None, real(4)),
    row("layer_norm-plain", real(4), (4,)),
    row("layer_norm-empty", real(0, 4), (4,), real(4), real(4)),
    row("layer_norm-constant", exactly([[2, 2, 2]]), (3,), real(3), smooth=False),
    row("rms_norm", real(2, 3, 4), (4,), real(4)),
    row("rms_norm-plain", real(2, 3, 4), (3, 4), eps=0.1),
    row("group_norm", real(2, 6, 2, 3), 3, real(6), real(6)),
    row("group_norm-flat", real(2, 6), 2, real(6), real(6)),
    row("group_norm-plain", real(2, 4, 3), 1),
    row("batch_norm", real(2, 3, 2, 4), None, None, real(3), real(3), training=True),
    row("batch_norm-flat", real(5, 3), None, None, real(3), real(3), training=True),
    row("batch_norm-plain", real(2, 3, 4), None, None, training=True),
    row("batch_norm-eval", real(2, 3, 2, 4), MEAN, VAR, real(3), real(3)),
    row("batch_norm-eval-plain", real(1, 3), MEAN, VAR, eps=0.1),
    row("instance_norm-eval", real(2, 3, 4), MEAN, VAR, real(3), real(3), use_input_stats=False),
    Row("F.batch_norm-running", tracked, real(4, 3, 2), MEAN, VAR),
]
ROWS += squared(
    ROWS,
    "linear-batches",
    "embedding",
    "layer_norm",
    "rms_norm",
    "group_norm",
    "batch_norm",
    "batch_norm-eval",
)
