"""The Gaussian."""

from __future__ import annotations

import math
from collections.abc import Sequence

from adept import special
from adept.distributions.distribution import LocationScale
from adept.tensors.tensor import Tensor


class Normal(LocationScale):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @property
    def stddev(self) -> Tensor:
        return self.scale

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        distance = (value - self.loc) / self.scale
        return -0.5 * (distance.square() + math.log(2 * math.pi)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return special.ndtr((value - self.loc) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + 0.5 * math.log(2 * math.pi * math.e)
