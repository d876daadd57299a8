"""Functions that work along dimensions."""

from adept.tensors.reductions.counting import CountingMethods, bincount, unique, unique_consecutive
from adept.tensors.reductions.histograms import HistogramMethods, histc, histogram
from adept.tensors.reductions.integration import trapezoid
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
from adept.tensors.reductions.searching import bucketize, isin, searchsorted
from adept.tensors.reductions.softmaxes import SoftmaxMethods, log_softmax, logsumexp, softmax
from adept.tensors.reductions.spread import SpreadMethods, dist, norm, std, std_mean, var, var_mean
from adept.tensors.reductions.statistics import StatisticsMethods, corrcoef, cov, quantile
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
    "all", "amax", "amin", "aminmax", "any", "argmax", "argmin", "argsort", "bincount", "bucketize",
    "corrcoef", "count_nonzero", "cov", "cumprod", "cumsum", "diff", "dist", "histc", "histogram",
    "isin", "kthvalue", "log_softmax", "logsumexp", "max", "mean", "median", "min", "nanmean",
    "nansum", "norm", "prod", "quantile", "searchsorted", "softmax", "sort", "std", "std_mean",
    "sum", "topk", "trapezoid", "unique", "unique_consecutive", "var", "var_mean",
]  # fmt: skip


class ReductionMethods(
    CountingMethods,
    HistogramMethods,
    OrderingMethods,
    SoftmaxMethods,
    SpreadMethods,
    StatisticsMethods,
    SumMethods,
):
    __slots__ = ()
