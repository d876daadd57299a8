"""The choice of one among several."""

from __future__ import annotations

import math
from collections.abc import Sequence

import adept
from adept.backend.foreign import refuse_pytorch
from adept.distributions.distribution import Distribution, away_from_0_and_1, broadcast
from adept.tensors.tensor import Tensor


class Categorical(Distribution):
    """An index into the last dimension, chosen by `probs`, or by `softmax(logits)`."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = logits if probs is None else probs
        if given is None or not (probs is None or logits is None):
            raise ValueError("Categorical takes either probs or logits.")
        refuse_pytorch("Categorical", given)
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError("Categorical needs a tensor with the choices in its last dimension.")
        if probs is None:
            self.logits, self.probs = given.log_softmax(-1), given.softmax(-1)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
            self.logits = away_from_0_and_1(self.probs).log()
        super().__init__(given.shape[:-1], (), validate_args)
        self._shown = ("logits" if probs is None else "probs",)
        self._require(lambda: self.probs >= 0, "probabilities that are neither negative nor NaN")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self.probs.shape[-1])
        draws = adept.multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        last = self.probs.shape[-1] - 1
        self._require(lambda: value == value.long().clamp(0, last), f"integers from 0 to {last}")
        chosen, logits = broadcast(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, chosen[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)
