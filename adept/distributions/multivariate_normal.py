"""The Gaussian over vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import adept
from adept import linalg
from adept.distributions.distribution import Distribution
from adept.tensors.arguments import need_tensors
from adept.tensors.tensor import Tensor


class MultivariateNormal(Distribution):
    """The Gaussian over vectors, with mean `loc`.

    Give one of its `covariance_matrix`, the inverse of that, or its Cholesky factor `scale_tril`.
    """

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal takes exactly one of {', '.join(forms)}.")
        ((name, matrix),), event = given, loc.shape[-1:]
        need_tensors("MultivariateNormal", loc, matrix)
        if not event or matrix.shape[-2:] != event * 2:
            raise ValueError(
                f"MultivariateNormal needs a loc (..., D) and a {name} (..., D, D), but got "
                f"{tuple(loc.shape)} and {tuple(matrix.shape)}."
            )
        batch = adept.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        super().__init__(batch, event, validate_args)
        self._shown = ("loc", name)
        self._factor = self._factor_of(name, matrix)  # not expanded, so the batch shares the work
        self.loc = loc.expand(batch + event)

    def _factor_of(self, name: str, matrix: Tensor) -> Tensor:
        if name == "scale_tril":
            self._require(lambda: matrix == matrix.tril(), "a scale_tril with zeros above")
            self._require(lambda: _diagonal(matrix) > 0, "a scale_tril with a positive diagonal")
            return matrix
        self._require(lambda: matrix.isclose(matrix.mT, atol=1e-6), f"a symmetric {name}")
        try:
            return linalg.cholesky(matrix if name == "covariance_matrix" else linalg.inv(matrix))
        except linalg.LinAlgError:
            raise ValueError(f"MultivariateNormal needs a positive-definite {name}.") from None

    @property
    def scale_tril(self) -> Tensor:
        """The lower triangle `L` with `L @ L.mT == covariance_matrix`."""
        return self._factor.expand(self.batch_shape + self.event_shape * 2)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each two elements."""
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of `covariance_matrix`."""
        return linalg.inv(self.covariance_matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (self._factor @ noise.unsqueeze(-1)).squeeze(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        if value.shape[-1:] != self.event_shape:
            raise ValueError(
                f"MultivariateNormal needs vectors of {self.event_shape[0]}, but got shape "
                f"{tuple(value.shape)}."
            )
        whitened = self._whitening() @ (value - self.loc).unsqueeze(-1)
        return 0.5 * (self.event_shape[0] - whitened.square().sum((-2, -1))) - self.entropy()

    def _whitening(self) -> Tensor:
        """The factor's inverse. Its zeros get no gradient, so that training keeps them."""
        return linalg.inv(self._factor.tril())

    def entropy(self) -> Tensor:
        standard = 0.5 * self.event_shape[0] * math.log(2 * math.pi * math.e)
        return standard + _diagonal(self.scale_tril).log().sum(-1)


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)
