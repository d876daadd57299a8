"""Binary search, for many values at once."""

from __future__ import annotations

from adept.backend.base import Array, ArrayModule
from adept.graph.op import Op


def search_strides(length: int) -> list[int]:
    """The powers of two up to `length`, from the largest down."""
    return [1 << bit for bit in reversed(range(length.bit_length()))]


class Searchsorted(Op):
    """Counts the entries that come before each value, by taking every stride that stays before it.

    NaN comes after everything.
    """

    right: bool

    def forward(self, xp: ArrayModule, sequence: Array, x: Array) -> Array:
        length = sequence.shape[-1]
        values = x.ravel() if sequence.ndim == 1 else x
        count, is_nan = xp.zeros(values.shape, dtype="int64"), values != values
        for stride in search_strides(length):
            further = xp.minimum(count + stride, length)
            entry = xp.take_along_axis(sequence, further - 1, axis=sequence.ndim - 1)
            before = entry <= values if self.right else entry < values
            count = xp.where(before | is_nan, further, count)
        return count.reshape(x.shape)


class Bucketize(Searchsorted):
    pass
