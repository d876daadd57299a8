"""What all distributions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import adept
from adept.backend.foreign import refuse_pytorch
from adept.graph.state import unobserved
from adept.tensors.conversion import to_host
from adept.tensors.core import Size
from adept.tensors.tensor import Tensor


class Distribution:
    """A batch of distributions, each over values of `event_shape`.

    `validate_args=False` skips the checks of parameters and values, which wait for a GPU.
    """

    _shown: tuple[str, ...] = ()  # the parameters in the repr

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        self._validate_args = validate_args is not False

    def _require(self, holds: Callable[[], Tensor], message: str) -> None:
        if self._validate_args:
            with unobserved():
                if not holds().all():
                    raise ValueError(f"{type(self).__name__} needs {message}.")

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _drawn(self, kind: str, shape: Sequence[int], *parameters: Tensor) -> Tensor:
        """Draws by that method of NumPy's generator, which is seeded from adept's stream."""
        stream = np.random.default_rng(adept.randint(2**62, ()).item())
        wide = [each.detach().double() if each.is_floating_point() else each for each in parameters]
        arrays = [to_host(each, "sample") for each in wide]
        draws = getattr(stream, kind)(*arrays, size=tuple(shape))
        return parameters[-1].new_tensor(draws)

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean.")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise NotImplementedError(f"{type(self).__name__} has no variance.")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape + event_shape`, with no gradient."""
        with adept.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws through which gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no differentiable draws. Use sample.")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} needs a log_prob method.")

    def cdf(self, value: Tensor) -> Tensor:
        """The chance of a draw that is at most `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf.")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise NotImplementedError(f"{type(self).__name__} has no icdf.")

    def entropy(self) -> Tensor:
        """The entropy of each distribution in the batch, in nats."""
        raise NotImplementedError(f"{type(self).__name__} needs an entropy method.")

    def __repr__(self) -> str:
        parameters = {name: getattr(self, name) for name in self._shown}
        parts = [f"{name}: {p if p.numel() == 1 else p.shape}" for name, p in parameters.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


def broadcast(*parameters: Tensor | float) -> Sequence[Tensor]:
    """One shape for all. A 0-d CPU tensor joins the others on their device, as a number does."""
    refuse_pytorch("A distribution", *parameters)
    given = [each for each in parameters if isinstance(each, Tensor)] or [adept.zeros(())]
    like = next((each for each in given if each.is_cuda), given[0])
    dtype = like.dtype if like.dtype.is_floating_point else adept.get_default_dtype()
    tensors = [
        each if isinstance(each, Tensor) else like.new_full((), each, dtype=dtype)
        for each in parameters
    ]
    return adept.broadcast_tensors(*[t if t.ndim else t.to(like.device) for t in tensors])


def away_from_0_and_1(probs: Tensor) -> Tensor:
    margin = adept.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


class LocationScale(Distribution):
    """A symmetric one, moved to `loc` and stretched by `scale`."""

    _shown = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(lambda: ~self.loc.isnan() & (self.scale > 0), "a scale above 0, and no NaN")

    @property
    def mean(self) -> Tensor:
        return self.loc
