"""The probability distributions that policy gradients and autoencoders start from."""

from adept.distributions.bernoulli import Bernoulli
from adept.distributions.categorical import Categorical
from adept.distributions.distribution import Distribution
from adept.distributions.independent import Independent
from adept.distributions.kl import kl_divergence
from adept.distributions.multivariate_normal import MultivariateNormal
from adept.distributions.normal import Normal
from adept.distributions.uniform import Uniform

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Independent", "MultivariateNormal", "Normal",
    "Uniform", "kl_divergence",
]  # fmt: skip
