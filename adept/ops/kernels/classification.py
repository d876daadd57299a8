"""Cross-entropy. One kernel reads the scores, and the op's own code sees to the labels."""

from __future__ import annotations

from adept.backend.base import Array
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import replaces
from adept.ops.half import narrow
from adept.ops.kernels.rows import Rows, along, row_kernel, wide_dtype
from adept.ops.layers.classification import (
    CrossEntropy,
    CrossEntropyBackward,
    SoftCrossEntropy,
    class_dim,
)

CROSS_ENTROPY = row_kernel(
    "cross_entropy",
    "const T x, const T weight, S losses, S largests, S totals, const int64 labels, "
    "const bool counted",
    "double smoothing",
    """
    real largest, total;
    exponentials(row, x, largest, total);
    const real log_total = log(total);
    running part = 0;
    if (smoothing != 0)
      ALONG_ROW part += (real(at(x)) - largest - log_total) * (weight.data ? real(at(weight)) : 1);
    const real spread = row.sum(part) / row.length;
    if (!row.leads) return;
    Place at = row.start;
    at.l = row(labels);
    real gain = (real(at(x)) - largest - log_total) * (weight.data ? real(at(weight)) : 1);
    if (smoothing != 0) gain = real(1 - smoothing) * gain + real(smoothing) * spread;
    row(losses) = row(counted) ? -gain : 0, row(largests) = largest, row(totals) = total;""",
)
CROSS_ENTROPY_BACKWARD = row_kernel(
    "cross_entropy_backward",
    "const T x, const T weight, T out, const S largests, const S totals, const int64 labels, "
    "const S pulls, const S at_labels",
    "double smoothing",
    """
    running part = 0;
    if (smoothing != 0) ALONG_ROW part += weight.data ? real(at(weight)) : 1;
    const real own = row(at_labels) * real(1 - smoothing);
    const real evenly = smoothing != 0 ? row(pulls) * real(smoothing / row.length) : 0;
    const real sum = own + evenly * row.sum(part), largest = row(largests), total = row(totals);
    const int64 label = row(labels);
    ALONG_ROW {
      real d = at.l == label ? own : 0;
      if (smoothing != 0) d += weight.data ? evenly * real(at(weight)) : evenly;
      at(out) = d - exp(real(at(x)) - largest) / total * sum;
    }""",
)
SOFT_CROSS_ENTROPY = row_kernel(
    "soft_cross_entropy",
    "const T x, const T weight, S losses, S largests, S totals, const T target",
    "double smoothing",
    """
    real largest, total;
    exponentials(row, x, largest, total);
    const real log_total = log(total), kept = 1 - smoothing, evenly = smoothing / row.length;
    running part = 0;
    ALONG_ROW {
      const real share = (real(at(target)) * kept + evenly) * (weight.data ? real(at(weight)) : 1);
      part += (real(at(x)) - largest - log_total) * share;
    }
    const real gain = row.sum(part);
    if (row.leads) row(losses) = -gain, row(largests) = largest, row(totals) = total;""",
)


def _rows(gpu: GpuBackend, input: Array, weight: Array) -> tuple[Rows, Array, Array]:
    """The samples, then the scores and the weight with four dimensions. `at.l` is the class."""
    scores = along(input, class_dim(input.ndim))
    return Rows(gpu, scores), scores, None if weight is None else along(weight, 0)


def _per_sample(rows: Rows, *arrays: Array) -> list[Array]:
    return [each.reshape(rows.shape_of_one_each if each.size > 1 else (1,) * 4) for each in arrays]


def _as_caches(gpu: GpuBackend, input: Array, statistics: list[Array]) -> list[Array]:
    dim, no_terms = class_dim(input.ndim), gpu.xp.empty((0,), dtype=wide_dtype(input))
    shape = *input.shape[:dim], 1, *input.shape[dim + 1 :]
    return [*[each.reshape(shape) for each in statistics], no_terms]


@replaces(CrossEntropy)
def cross_entropy(
    gpu: GpuBackend, op: CrossEntropy, input: Array, target: Array, weight: Array
) -> tuple[Array, ...] | None:
    if not input.size:
        return None
    labels, counted = op.checked_labels(gpu.xp, target, input.shape[class_dim(input.ndim)])
    rows, *given = _rows(gpu, input, weight)
    losses, *statistics = [rows.one_each(wide_dtype(input)) for _ in range(3)]
    wanted = _per_sample(rows, labels, counted)
    rows.launch(CROSS_ENTROPY, *given, losses, *statistics, *wanted, op.label_smoothing)
    shares = op.shares(labels, counted, weight) if op.reduction == "mean" else None
    loss = op.reduced(losses.ravel(), shares, target.shape if input.ndim > 1 else ())
    return narrow(loss, input), *_as_caches(gpu, input, statistics)


@replaces(CrossEntropyBackward)
def cross_entropy_backward(
    gpu: GpuBackend, op: CrossEntropyBackward, upstream: Array, target: Array, weight: Array,
    input: Array, largest: Array, total: Array, terms: Array,
) -> Array:  # fmt: skip
    if not input.size:
        return None
    pulls = op.pulls(gpu.xp, upstream, target, weight)
    rows, *given = _rows(gpu, input, weight)
    out, per_sample = rows.empty_like(input.dtype), _per_sample(rows, largest, total, *pulls)
    rows.launch(CROSS_ENTROPY_BACKWARD, *given, out, *per_sample, op.label_smoothing)
    return out.reshape(input.shape)


@replaces(SoftCrossEntropy)
def soft_cross_entropy(
    gpu: GpuBackend, op: SoftCrossEntropy, input: Array, target: Array, weight: Array
) -> tuple[Array, ...] | None:
    if not input.size:
        return None
    (rows, *given), dim = _rows(gpu, input, weight), class_dim(input.ndim)
    losses, *statistics = [rows.one_each(wide_dtype(input)) for _ in range(3)]
    chances = along(target, dim)
    rows.launch(SOFT_CROSS_ENTROPY, *given, losses, *statistics, chances, op.label_smoothing)
    if op.reduction == "none":
        loss = losses.reshape(input.shape[:dim] + input.shape[dim + 1 :])
    else:
        loss = losses.sum() / op.divisor(input.shape)
    return narrow(loss, input), *_as_caches(gpu, input, statistics)
