"""The two-sided exponential."""

from __future__ import annotations

from collections.abc import Sequence

from adept.distributions.distribution import LocationScale
from adept.tensors.tensor import Tensor


class Laplace(LocationScale):
    """A density that falls by a factor e with each `scale` of distance from `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        up, down = self.loc.new_empty((2, *self._extended_shape(sample_shape))).exponential_()
        return self.loc + self.scale * (up - down)

    def log_prob(self, value: Tensor) -> Tensor:
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
