"""Functions that work along dimensions."""

from adept.tensors.reductions.sums import SumMethods, mean, sum

__all__ = ["mean", "sum"]


class ReductionMethods(SumMethods):
    __slots__ = ()
