"""The norms: one launch there, and one or two back.

Each sees its input as (samples, groups, channels of a group, positions), and has a weight for
each channel.
"""

from __future__ import annotations

import math

from adept.backend.base import Array, Shape
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.cuda import replaces
from adept.ops.kernels.rows import Rows, row_kernel, wide_dtype
from adept.ops.layers.normalization import (
    BatchNorm,
    GroupNorm,
    Normalization,
    NormalizationBackward,
    Results,
)

NORMALIZE = row_kernel(
    "normalize",
    "const T x, const W weight, const B bias, T out, S means, S inv_stds, S variances",
    "double eps, bool centers",
    """
    running part = 0;
    if (centers) ALONG_ROW part += real(at(x));
    const real mean = row.sum(part) / row.length;
    part = 0;
    ALONG_ROW part += (real(at(x)) - mean) * (real(at(x)) - mean);
    const real variance = row.sum(part) / row.length, inv_std = 1 / sqrt(variance + real(eps));
    ALONG_ROW {
      real value = (real(at(x)) - mean) * inv_std;
      if (weight.data) value *= real(at(weight));
      at(out) = bias.data ? value + real(at(bias)) : value;
    }
    if (row.leads) row(means) = mean, row(inv_stds) = inv_std;
    if (row.leads && variances.data) row(variances) = variance;""",
)
NORMALIZE_BACKWARD = row_kernel(
    "normalize_backward",
    "const T x, const G g, const S means, const S inv_stds, S weight_sums, S bias_sums, "
    "const W weight, T out",
    "bool centers, bool is_batch_norm",
    """
    const real mean = row(means), inv_std = row(inv_stds);
    const bool weighs_each = weight.data && !is_batch_norm;  // there a whole row has one weight
    const real scale = weight.data && is_batch_norm ? inv_std * real(row(weight)) : inv_std;
    running products = 0, terms = 0;
    ALONG_ROW {
      const real h = weighs_each ? real(at(g)) * real(at(weight)) : real(at(g));
      products += h * ((real(at(x)) - mean) * inv_std), terms += h;
    }
    const real product_sum = row.sum(products), sum = row.sum(terms);
    const real stretch = product_sum / row.length, shift = centers ? sum / row.length : 0;
    ALONG_ROW {
      const real h = weighs_each ? real(at(g)) * real(at(weight)) : real(at(g));
      at(out) = (h - (real(at(x)) - mean) * inv_std * stretch - shift) * scale;
    }
    if (row.leads && weight_sums.data) row(weight_sums) = product_sum, row(bias_sums) = sum;""",
)
CHANNEL_SUMS = row_kernel(
    "channel_sums",
    "const T x, const G g, const S means, const S inv_stds, S weight_sums, S bias_sums",
    "",
    """
    running products = 0, terms = 0;
    ALONG_ROW {
      const real grad = at(g);
      products += grad * ((real(at(x)) - at(means)) * at(inv_stds)), terms += grad;
    }
    const real product_sum = row.sum(products), sum = row.sum(terms);
    if (row.leads) row(weight_sums) = product_sum, row(bias_sums) = sum;""",
)
_GROUPS, _CHANNELS = (0, 1), (1, 2)


def _rows(gpu: GpuBackend, op: Normalization, x: Array) -> tuple[Rows, Array]:
    """Those that share their statistics, and `x` with four dimensions."""
    if isinstance(op, BatchNorm):
        x = x.reshape(*x.shape[:2], 1, -1)
    elif isinstance(op, GroupNorm):
        x = x.reshape(x.shape[0], op.num_groups, x.shape[1] // op.num_groups, -1)
    else:
        x = x.reshape(-1, 1, math.prod([x.shape[dim] for dim in op.dims(x.ndim)]), 1)
    return Rows(gpu, x, _CHANNELS if isinstance(op, BatchNorm) else _GROUPS), x


def _per_channel(parameter: Array, shape: Shape) -> Array:
    return None if parameter is None else parameter.reshape(1, *shape[1:3], 1)


def _statistics_shape(op: Normalization, shape: Shape) -> Shape:
    if isinstance(op, GroupNorm):
        return shape[0], op.num_groups, 1
    dims = op.dims(len(shape))
    return tuple([1 if dim in dims else size for dim, size in enumerate(shape)])


@replaces(Normalization)
def normalize(
    gpu: GpuBackend, op: Normalization, x: Array, weight: Array, bias: Array
) -> Results | None:
    if not x.size:
        return None
    rows, values = _rows(gpu, op, x)
    out, caches = rows.empty_like(x.dtype), [rows.one_each(wide_dtype(x)) for _ in op.caches]
    parameters = [_per_channel(each, values.shape) for each in (weight, bias)]
    rows.launch(NORMALIZE, values, *parameters, out, *[*caches, None][:3], op.eps, op.centers)
    shape = _statistics_shape(op, x.shape)
    return out.reshape(x.shape), *[each.reshape(shape) for each in caches]


@replaces(NormalizationBackward)
def normalize_backward(
    gpu: GpuBackend, op: NormalizationBackward, g: Array, x: Array, weight: Array, mean: Array,
    inv_std: Array,
) -> Results | None:  # fmt: skip
    if not x.size:
        return None
    norm, is_batch_norm = op.norm, isinstance(op.norm, BatchNorm)
    rows, values = _rows(gpu, norm, x)
    statistics = [each.reshape(rows.shape_of_one_each) for each in (mean, inv_std)]
    given = values, g.reshape(values.shape), *statistics
    channels = Rows(gpu, values, _CHANNELS)
    sums = [channels.one_each(mean.dtype) if op.with_sums else None for _ in range(2)]
    weight, out = _per_channel(weight, values.shape), rows.empty_like(x.dtype)
    own_sums = sums if is_batch_norm else [None, None]
    rows.launch(NORMALIZE_BACKWARD, *given, *own_sums, weight, out, norm.centers, is_batch_norm)
    if not op.with_sums:
        return out.reshape(x.shape), *[gpu.xp.empty((0,), dtype=mean.dtype)] * 2
    if not is_batch_norm:
        channels.launch(CHANNEL_SUMS, *given, *sums)
    others = norm.other_dims(x.ndim)
    shape = [size for dim, size in enumerate(x.shape) if dim not in others]
    return out.reshape(x.shape), *[each.reshape(shape) for each in sums if each is not None]
