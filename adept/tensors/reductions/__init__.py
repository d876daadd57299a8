"""Functions that work along dimensions."""

from adept.tensors.reductions.counting import CountingMethods, bincount, unique, unique_consecutive
from adept.tensors.reductions.ordering import (
    OrderingMethods,
    amax,
    amin,
    aminmax,
    argmax,
    argmin,
    argsort,
    kthvalue,
    max,
    median,
    min,
    sort,
    topk,
)
from adept.tensors.reductions.softmaxes import SoftmaxMethods, log_softmax, logsumexp, softmax
from adept.tensors.reductions.spread import SpreadMethods, dist, norm, std, std_mean, var, var_mean
from adept.tensors.reductions.sums import (
    SumMethods,
    all,
    any,
    count_nonzero,
    cumprod,
    cumsum,
    diff,
    mean,
    nanmean,
    nansum,
    prod,
    sum,
)

__all__ = [
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "argsort", "bincount",
    "count_nonzero", "cumprod", "cumsum", "diff", "dist", "kthvalue", "log_softmax", "logsumexp",
    "max", "mean", "median", "min", "nanmean", "nansum", "norm", "prod", "softmax", "sort", "std",
    "std_mean", "sum", "topk", "unique", "unique_consecutive", "var", "var_mean",
]  # fmt: skip


class ReductionMethods(CountingMethods, OrderingMethods, SoftmaxMethods, SpreadMethods, SumMethods):
    __slots__ = ()
