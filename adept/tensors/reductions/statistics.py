"""Quantiles and covariances. They are put together from ordinary ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.dtypes import float32, float64
from adept.graph.op import ShapeError
from adept.graph.state import unobserved
from adept.tensors.arguments import dimension, need_tensors, number
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch.autocast import cast_as_one_op
from adept.tensors.reductions.spelling import numpy_spelling

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["corrcoef", "cov", "quantile"]

_INTERPOLATIONS = ("linear", "lower", "higher", "nearest", "midpoint")


@cast_as_one_op
@numpy_spelling
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value below which the fraction `q` of the elements lie, along `dim` or among all.

    Several fractions give a new first dimension. Between two elements it takes the "linear" blend,
    the "lower", the "higher", the "nearest" or the "midpoint".
    """
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(f"interpolation is one of {_INTERPOLATIONS}, not {interpolation!r}.")
    if not input.numel() or input.dtype not in (float32, float64):
        raise RuntimeError("quantile needs a float32 or float64 tensor that is not empty.")
    fractions = _fractions(q, input)
    along = None if dim is None or not input.ndim else dimension(dim, input.ndim)
    ordered = (input.flatten() if along is None else input.movedim(along, -1)).sort().values
    ranks = fractions.reshape(-1) * (ordered.shape[-1] - 1)
    below, above = ranks.floor().long(), ranks.ceil().long()
    if interpolation in ("linear", "midpoint"):
        weight = ranks - below if interpolation == "linear" else 0.5
        found = ordered[..., below].lerp(ordered[..., above], weight)
    else:
        nearest = ranks.round().long()
        found = ordered[..., {"lower": below, "higher": above}.get(interpolation, nearest)]
    last = ordered[..., -1:]  # where a NaN is sorted to
    found = last.where(last.isnan(), found).movedim(-1, 0)
    kept = [1 if along in (None, at) else size for at, size in enumerate(input.shape)]
    return found.reshape((*fractions.shape, *(kept if keepdim else found.shape[1:])))


def _fractions(q: Operand, input: Tensor) -> Tensor:
    if not isinstance(q, TensorCore):
        if not 0 <= number(q, "q") <= 1:
            raise RuntimeError(f"quantile needs q from 0 to 1, not {q}.")
        return input.new_full((), q)
    if q.ndim > 1:
        raise ShapeError(f"quantile needs one q or a list of them, not shape {tuple(q.shape)}.")
    with unobserved():
        if not ((q >= 0) & (q <= 1)).all():
            raise RuntimeError(f"quantile needs q from 0 to 1, not {q.tolist()}.")
    return q.to(input)


def cov(input: Tensor, *, correction: int = 1) -> Tensor:
    """The covariances of the rows, which are variables; each column is an observation."""
    need_tensors("cov", input)
    if input.ndim > 2:
        raise ShapeError(f"cov needs a matrix or a vector, not shape {tuple(input.shape)}.")
    rows = input if input.ndim == 2 else input.reshape(1, -1)
    centred = rows - rows.sum(1, keepdim=True) / rows.shape[1]
    return (centred @ centred.T / max(rows.shape[1] - correction, 0)).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """The correlations of the rows: `cov`, scaled to lie from -1 to 1."""
    covariances = cov(input)
    if not covariances.ndim:
        return covariances / covariances
    spreads = covariances.diagonal().sqrt()
    return (covariances / spreads[:, None] / spreads).clamp(-1, 1)
