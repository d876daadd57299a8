"""Ops that count values. The size of a result depends on the data, so they wait for a GPU."""

from __future__ import annotations

import math

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Op, Promotion
from adept.ops.onnx_form import Builder, Wire, concat
from adept.ops.reductions.ordering import sorting_order


class Unique(Op):
    outputs = ("values", "inverse", "counts")
    dim: int | None  # None compares single elements

    def order(self, xp: ArrayModule, rows: Array) -> Array:
        """The order that brings equal rows together: by the first column, then the second..."""
        order = xp.arange(rows.shape[0])
        for column in reversed(range(rows.shape[1])):
            order = order[sorting_order(xp, rows[order, column], 0)]
        return order

    def forward(self, xp: ArrayModule, x: Array) -> tuple[Array, Array, Array]:
        items = x.ravel() if self.dim is None else xp.moveaxis(x, self.dim, 0)
        count = items.shape[0]
        rows = items.reshape(count, math.prod(items.shape[1:]))
        order = self.order(xp, rows)
        rows = rows[order]
        is_new = xp.ones(count, dtype="bool")
        is_new[1:] = (rows[1:] != rows[:-1]).any(axis=1)
        (starts,) = xp.nonzero(is_new)
        inverse = xp.empty(count, dtype="int64")
        inverse[order] = xp.cumsum(is_new, dtype="int64") - 1
        counts = xp.concatenate([starts, xp.full(1, count, dtype="int64")])[1:] - starts
        values = items[order[starts]]
        if self.dim is None:
            return values, inverse.reshape(x.shape), counts
        return xp.moveaxis(values, 0, self.dim), inverse, counts

    def onnx_order(self, ox: Builder, rows: Wire) -> Wire:
        order = ox.positions(rows.shape[:1])
        ox.fix(rows.shape[1])
        for column in reversed(range(rows.shape[1])):
            order = order.take(rows[:, column].take(order).argsort(0))
        return order

    def onnx(self, ox: Builder, x: Wire) -> tuple[Wire, Wire, Wire]:
        items = x.ravel() if self.dim is None else x.moveaxis(self.dim, 0)
        count = items.shape[0]
        rows = items.reshape([count, items.size // count])
        order = self.onnx_order(ox, rows)
        rows = rows.take(order)
        changes = (~rows[1:].eq(rows[:-1])).any([1]).ravel()
        is_new = concat([ox.constant([True]), changes], 0)
        starts = is_new.nonzero(ox.shape[self.dim or 0]).ravel()
        inverse = (is_new.cast("int64").op("CumSum", np.array(0)) - 1).placed(order, (count,))
        counts = concat([starts[1:], ox.constant([count])], 0) - starts
        return items.take(order.take(starts)).moveaxis(0, self.dim or 0), inverse, counts


class UniqueConsecutive(Unique):
    def order(self, xp: ArrayModule, rows: Array) -> Array:
        return xp.arange(rows.shape[0])

    def onnx_order(self, ox: Builder, rows: Wire) -> Wire:
        return ox.positions(rows.shape[:1])


class Bincount(Op):
    promotion = Promotion.NONE
    minlength: int

    def forward(self, xp: ArrayModule, x: Array, weights: Array | None) -> Array:
        low, high = map(int, xp.to_host(xp.stack([x.min(), x.max()]))) if x.size else (0, -1)
        if low < 0:
            raise RuntimeError(f"bincount needs integers from 0 up, but got {low}.")
        if weights is None:
            weights = xp.ones(x.shape, dtype="int64")
        elif weights.dtype != "float32":
            weights = weights.astype("float64")
        bins = xp.zeros(max(high + 1, self.minlength), dtype=weights.dtype)
        xp.add_at(bins, x.astype("int64"), weights)
        return bins

    def onnx(self, ox: Builder, x: Wire, weights: Wire | None) -> Wire:
        x = x.cast("int64")
        if weights is not None and weights.dtype != "float32":
            weights = weights.cast("float64")
        length = (x.extreme("Max") + 1).maximum(self.minlength)
        ox.require(length.eq(ox.shape[0]), "needs another number of bins")
        return (x.full((), 1) if weights is None else weights).placed(x, ox.shape)
