"""The toss of a coin."""

from __future__ import annotations

from collections.abc import Sequence

import adept
from adept.distributions.distribution import Distribution, away_from_0_and_1, broadcast
from adept.nn import functional
from adept.tensors.tensor import Tensor


class Bernoulli(Distribution):
    """1 with probability `probs`, or `sigmoid(logits)`; else 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            (self.probs,) = broadcast(probs)
            self.logits = away_from_0_and_1(self.probs).logit()
        elif logits is not None and probs is None:
            (self.logits,) = broadcast(logits)
            self.probs = self.logits.sigmoid()
        else:
            raise ValueError("Bernoulli takes either probs or logits.")
        super().__init__(self.probs.shape, (), validate_args)
        self._shown = ("logits" if probs is None else "probs",)
        self._require(lambda: (self.probs >= 0) & (self.probs <= 1), "probabilities from 0 to 1")

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return adept.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = broadcast(self.logits, value)
        self._require(lambda: (value == 0) | (value == 1), "values that are 0 or 1")
        return -functional.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            self.logits, self.probs, reduction="none"
        )
