"""Ops that count values. The size of a result depends on the data, so they wait for a GPU."""

from __future__ import annotations

import math

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Op, Promotion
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


class UniqueConsecutive(Unique):
    def order(self, xp: ArrayModule, rows: Array) -> Array:
        return xp.arange(rows.shape[0])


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
