"""The number of rare events."""

from __future__ import annotations

from collections.abc import Sequence

from adept.distributions.distribution import Distribution, broadcast
from adept.special import xlogy
from adept.tensors.tensor import Tensor


class Poisson(Distribution):
    """How many events occur, if `rate` do on average."""

    _shown = ("rate",)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require(lambda: self.rate >= 0, "a rate of 0 or more")

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._drawn("poisson", self._extended_shape(sample_shape), self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: (value >= 0) & (value % 1 == 0), "whole values from 0 up")
        return xlogy(value, self.rate) - self.rate - (value + 1).lgamma()
