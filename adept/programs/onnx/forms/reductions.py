"""The ONNX forms of reductions, scans and sorting."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adept.ops.reductions import counting, ordering, scans, searching, softmax, spread, sums
from adept.programs.onnx.forms.lookup import Form, form, register
from adept.programs.onnx.wires import Wire, concat


def _order(rows: Wire) -> Wire:
    order = rows.ox.positions(rows.shape[:1])
    rows.ox.fix(rows.shape[1])
    for column in reversed(range(rows.shape[1])):
        order = order.take(rows[:, column].take(order).argsort(0))
    return order


@form.register
def _unique(op: counting.Unique, x: Wire) -> tuple[Wire, Wire, Wire]:
    items = x.ravel() if op.dim is None else x.moveaxis(op.dim, 0)
    count = items.shape[0]
    rows = items.reshape([count, items.size // count])
    order = x.ox.positions((count,)) if isinstance(op, counting.UniqueConsecutive) else _order(rows)
    rows = rows.take(order)
    changes = (~rows[1:].eq(rows[:-1])).any([1]).ravel()
    is_new = concat([x.ox.constant([True]), changes], 0)
    starts = is_new.nonzero(x.ox.shape[op.dim or 0]).ravel()
    inverse = (is_new.cast("int64").op("CumSum", np.array(0)) - 1).placed(order, (count,))
    counts = concat([starts[1:], x.ox.constant([count])], 0) - starts
    return items.take(order.take(starts)).moveaxis(0, op.dim or 0), inverse, counts


@form.register
def _bincount(op: counting.Bincount, x: Wire, weights: Wire | None) -> Wire:
    x = x.cast("int64")
    if weights is not None and weights.dtype != "float32":
        weights = weights.cast("float64")
    length = (x.extreme("Max") + 1).maximum(op.minlength)
    x.ox.require(length.eq(x.ox.shape[0]), "needs another number of bins")
    return (x.full((), 1) if weights is None else weights).placed(x, x.ox.shape)


def _middle(x: Wire, dim: int) -> Wire:
    rank = (x.shape[dim] - 1) // 2
    middle = _ranks(x, dim, rank, rank + 1)
    return x.isnan().any([dim]).where(x.arg("Max", dim), middle)


def _selecting(indices_of: Callable[[Any, Wire], Wire]) -> Form:
    """The form of an op that gives some elements along `dim`, and where they were."""

    def select(op: ordering.Selection, x: Wire) -> tuple[Wire, Wire]:
        indices = indices_of(op, x.at_least_1d())
        return x.at_least_1d().take_along(indices, op.dim), indices

    return select


def _ranks(x: Wire, dim: int, start: int, stop: int, descending: bool = False) -> Wire:
    return x.argsort(dim, descending).part(dim, start, stop)


@form.register
def _diff(op: scans.Diff, x: Wire) -> Wire:
    for _ in range(op.n):
        later, earlier = x.part(op.dim, 1, None), x.part(op.dim, 0, -1)
        x = later ^ earlier if x.dtype == bool else later - earlier
    return x


@form.register
def _searchsorted(op: searching.Searchsorted, sequence: Wire, x: Wire) -> Wire:
    length = sequence.shape[-1]
    sequence.ox.fix(length)
    values = x.ravel() if sequence.ndim == 1 else x
    count, is_nan = sequence.ox.constant(0, "int64").expand(values.shape), values.isnan()
    for stride in searching.search_strides(length):
        further = (count + stride).minimum(length)
        entry = sequence.take_along(further - 1, sequence.ndim - 1)
        before = entry <= values if op.right else entry < values
        count = (before | is_nan).where(further, count)
    return count


@form.register
def _logsumexp(op: softmax.Logsumexp, x: Wire) -> Wire:
    largest = x.reduce("ReduceMax", op.dims)
    largest = largest.isinf().where(0, largest)
    return (x - largest).exp().sum(op.dims).log() + largest


def _variance(op: spread.Spread, x: Wire) -> Wire:
    x = x - x[tuple(slice(1 if dim in op.dims else None) for dim in range(x.ndim))]
    centered = x - x.mean(op.dims)
    return (centered * centered).sum(op.dims) / op.freedom(x.shape)


@form.register
def _norm(op: spread.Norm, x: Wire) -> Wire:
    if op.p == 2:
        return (x * x).sum(op.dims).sqrt()
    if op.p == 0:
        return x.cast(bool).sum(op.dims)
    if math.isinf(op.p):
        return abs(x).extreme("Max" if op.p > 0 else "Min", op.dims)
    return (abs(x) ** op.p).sum(op.dims) ** (1 / op.p)


@form.register
def _prod(op: sums.Prod, x: Wire) -> Wire:
    if x.is_float:
        return x.reduce("ReduceProd", op.dims)
    for dim in op.dims:  # ReduceProd may go through float64
        x = x.cast("int64").cumprod(dim).part(dim, -1, None)
    return x


register({
    ordering.Amax: lambda op, x: x.extreme("Max", op.dims),
    ordering.Amin: lambda op, x: x.extreme("Min", op.dims),
    ordering.Median: lambda op, x: x.ravel().take(_middle(x.ravel(), 0)),
    ordering.MaxAlong: _selecting(lambda op, x: x.arg("Max", op.dim)),
    ordering.MinAlong: _selecting(lambda op, x: x.arg("Min", op.dim)),
    ordering.MedianAlong: _selecting(lambda op, x: _middle(x, op.dim)),
    ordering.Kthvalue: _selecting(lambda op, x: _ranks(x, op.dim, op.k - 1, op.k)),
    ordering.Sort: _selecting(lambda op, x: x.argsort(op.dim, op.descending)),
    ordering.Topk: _selecting(lambda op, x: _ranks(x, op.dim, 0, max(op.k, 1), op.largest)),
    ordering.PutAlong: lambda op, x, indices: x.full(op.shape, 0).put_along(indices, x, op.dim),
    ordering.Argsort: lambda op, x: x.at_least_1d().argsort(op.dim, op.descending),
    ordering.Argmax: lambda op, x:
        (x.ravel() if op.dim is None else x.at_least_1d()).arg("Max", op.dim or 0),
    ordering.Argmin: lambda op, x:
        (x.ravel() if op.dim is None else x.at_least_1d()).arg("Min", op.dim or 0),
    scans.Cumsum: lambda op, x:
        (x if x.is_float else x.cast("int64")).at_least_1d().op("CumSum", np.array(op.dim)),
    scans.Cumprod: lambda op, x:
        (x if x.is_float else x.cast("int64")).at_least_1d().cumprod(op.dim),
    softmax.Softmax: lambda op, x: x.at_least_1d().op("Softmax", axis=op.dim),
    softmax.SoftmaxBackward: lambda op, g, p: p * (g - (g * p).at_least_1d().sum([op.dim])),
    softmax.LogSoftmaxBackward: lambda op, g, out: g - out.exp() * g.at_least_1d().sum([op.dim]),
    softmax.LogSoftmax: lambda op, x: x.at_least_1d().op("LogSoftmax", axis=op.dim),
    spread.Var: lambda op, x: _variance(op, x),
    spread.Std: lambda op, x: _variance(op, x).sqrt(),
    sums.Sum: lambda op, x: x.sum(op.dims),
    sums.Mean: lambda op, x: x.mean(op.dims),
    sums.Any: lambda op, x: x.any(op.dims),
    sums.All: lambda op, x: ~(~x.cast(bool)).any(op.dims),
    sums.CountNonzero: lambda op, x: x.cast(bool).sum(op.dims),
})  # fmt: skip
