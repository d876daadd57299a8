"""The probability distributions that policy gradients and autoencoders start from."""

from __future__ import annotations

import math
from collections.abc import Sequence

import adept
from adept.nn import functional
from adept.tensors.core import Size
from adept.tensors.tensor import Tensor

__all__ = ["Bernoulli", "Categorical", "Distribution", "Normal", "Uniform", "kl_divergence"]


def _broadcast(*parameters: Tensor | float) -> Sequence[Tensor]:
    like = next((each for each in parameters if isinstance(each, Tensor)), adept.zeros(()))
    tensors = [each if isinstance(each, Tensor) else like.new_full((), each) for each in parameters]
    return adept.broadcast_tensors(*tensors)


def _require(holds: Tensor, validate: bool | None, message: str) -> None:
    if validate is not False and not holds.all():
        raise ValueError(message)


def _away_from_0_and_1(probs: Tensor) -> Tensor:
    margin = adept.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


class Distribution:
    """A batch of distributions. `validate_args=False` skips the checks, which wait for a GPU."""

    batch_shape: Size

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape`, through which no gradient flows."""
        with adept.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable draws. Use sample.")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """The entropy of each distribution in the batch, in nats."""
        raise NotImplementedError


class Normal(Distribution):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = self.mean, self.stddev = _broadcast(loc, scale)
        self.batch_shape = self.loc.shape
        _require(self.scale > 0, validate_args, "Normal's scale must be positive.")

    @property
    def variance(self) -> Tensor:
        """The square of `scale`."""
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (
            self.loc + self.scale * self.loc.new_empty((*sample_shape, *self.batch_shape)).normal_()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        distance = (value - self.loc) / self.scale
        return -0.5 * (distance.square() + math.log(2 * math.pi)) - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + 0.5 * math.log(2 * math.pi * math.e)


class Uniform(Distribution):
    """Every number from `low` up to `high` is as likely as any other."""

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = _broadcast(low, high)
        self.batch_shape = self.low.shape
        _require(self.low < self.high, validate_args, "Uniform's low must be less than its high.")

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        share = self.low.new_empty((*sample_shape, *self.batch_shape)).uniform_()
        return self.low + share * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        return adept.where((self.low <= value) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()


class Bernoulli(Distribution):
    """1 with probability `probs`, or `sigmoid(logits)`; else 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            (self.probs,) = _broadcast(probs)
            _require(
                (self.probs >= 0) & (self.probs <= 1), validate_args, "probs must be from 0 to 1."
            )
            self.logits = _away_from_0_and_1(self.probs).logit()
        elif logits is not None and probs is None:
            (self.logits,) = _broadcast(logits)
            self.probs = self.logits.sigmoid()
        else:
            raise ValueError("Bernoulli takes either probs or logits.")
        self.batch_shape = self.probs.shape

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return adept.bernoulli(self.probs.detach().expand((*sample_shape, *self.batch_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = _broadcast(self.logits, value)
        return -functional.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)


class Categorical(Distribution):
    """An index into the last dimension, chosen by `probs`, or by `softmax(logits)`."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            self.probs = probs / probs.sum(-1, keepdim=True)
            self.logits = _away_from_0_and_1(self.probs).log()
        elif logits is not None and probs is None:
            self.logits, self.probs = logits.log_softmax(-1), logits.softmax(-1)
        else:
            raise ValueError("Categorical takes either probs or logits.")
        _require(self.probs >= 0, validate_args, "Categorical got a negative or NaN probability.")
        self.batch_shape = Size(self.probs.shape[:-1])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self.probs.shape[-1])
        draws = adept.multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        chosen, logits = _broadcast(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, chosen[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p ‖ q), for two Normals or two Categoricals."""
    if isinstance(p, Normal) and isinstance(q, Normal):
        ratio = p.scale / q.scale
        return 0.5 * (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) - ratio.log()
    if isinstance(p, Categorical) and isinstance(q, Categorical):
        gap = (p.logits - q.logits).masked_fill(q.probs == 0, math.inf)
        return (p.probs * gap.masked_fill(p.probs == 0, 0)).sum(-1)
    raise NotImplementedError(
        f"There is no kl_divergence of {type(p).__name__} and {type(q).__name__}."
    )
