"""Several distributions taken as one."""

from __future__ import annotations

from collections.abc import Sequence

from adept.distributions.distribution import Distribution
from adept.tensors.tensor import Tensor


class Independent(Distribution):
    """Takes the last `reinterpreted_batch_ndims` dimensions of a batch as one event.

    `Independent(Normal(loc, scale), 1)` is a Gaussian over vectors, with a diagonal covariance.
    """

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, event = base_distribution.batch_shape, base_distribution.event_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(
                f"A batch of shape {tuple(batch)} does not have {reinterpreted_batch_ndims} "
                "dimensions to take as an event."
            )
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + event, validate_args)
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_of_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_of_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


def sum_of_last(terms: Tensor, count: int) -> Tensor:
    return terms.sum(tuple(range(-count, 0))) if count else terms
