"""Largest, smallest and middle elements, and sorting."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any, NamedTuple, cast, overload

from adept.backend.foreign import refuse_pytorch
from adept.ops.reductions import ordering as ops
from adept.tensors.arguments import Dims, dimension, dimensions
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply, apply_many
from adept.tensors.reductions.spelling import numpy_spelling

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "amax", "amin", "aminmax", "argmax", "argmin", "argsort", "kthvalue", "max", "median", "min",
    "sort", "topk",
]  # fmt: skip


class ValuesAndIndices(NamedTuple):
    """The chosen elements, and where each was along the dimension."""

    values: Tensor
    indices: Tensor


class MinAndMax(NamedTuple):
    min: Tensor
    max: Tensor


def _select(op: ops.Selection, input: Tensor) -> ValuesAndIndices:
    return ValuesAndIndices(*apply_many(op, input))


def _occupied(name: str, input: Tensor, dim: int) -> int:
    """`dim` counted from the left, once it is known to have something to choose from."""
    dim = dimension(dim, input.ndim)
    if input.ndim and input._array.shape[dim] == 0:
        raise IndexError(f"{name} has nothing to choose from: dimension {dim} has size 0.")
    return dim


def _choose(kind: type[ops.Choice], input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    dims = dimensions(dim, input.ndim)
    if input._array.size == 0:
        if dim is None or dim in ((), []):
            raise RuntimeError(f"{kind.name} has nothing to choose from: the tensor is empty.")
        for each in dims:
            _occupied(kind.name, input, each)
    return apply(kind(dims, keepdim), input)


def _extreme(
    overall: type[ops.Choice], along: type[ops.SelectOne], input: Tensor, dim: Any, keepdim: bool
) -> Tensor | ValuesAndIndices:
    if dim is None:
        if keepdim:
            raise TypeError(f"{along.name} takes keepdim only together with dim.")
        return _choose(overall, input, None, False)
    if isinstance(dim, tuple | list):
        raise TypeError(f"{along.name} takes one dimension. For several, use a{along.name}.")
    return _select(along(_occupied(along.name, input, dim), keepdim), input)


def _second_tensor(name: str, dim: Any, keepdim: bool, other: Tensor | None) -> Tensor | None:
    """The `y` of `max(x, y)`, which arrives in the place of `dim` unless it is named."""
    refuse_pytorch(name, dim)
    if other is None and isinstance(dim, TensorCore):
        dim, other = None, cast("Tensor", dim)
    if other is not None and (dim is not None or keepdim):
        raise TypeError(f"{name} takes a second tensor or dim and keepdim, not both.")
    return other


@overload
def max(input: Tensor) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: Tensor, other: Tensor) -> Tensor: ...
@numpy_spelling  # type: ignore[misc]
def max(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesAndIndices:
    """The largest element, in one of three senses.

    `max(x)` is that of all; ties share the gradient. `max(x, dim)` is `(values, indices)` along
    `dim`; the first of a tie wins. `max(x, y)` is `maximum(x, y)`, element by element.
    """
    other = _second_tensor("max", dim, keepdim, other)
    if other is not None:
        return input.maximum(other)
    return _extreme(ops.Max, ops.MaxAlong, input, dim, keepdim)


@overload
def min(input: Tensor) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: Tensor, other: Tensor) -> Tensor: ...
@numpy_spelling  # type: ignore[misc]
def min(
    input: Tensor,
    dim: int | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
) -> Tensor | ValuesAndIndices:
    """The smallest element, in one of three senses.

    `min(x)` is that of all; ties share the gradient. `min(x, dim)` is `(values, indices)` along
    `dim`; the first of a tie wins. `min(x, y)` is `minimum(x, y)`, element by element.
    """
    other = _second_tensor("min", dim, keepdim, other)
    if other is not None:
        return input.minimum(other)
    return _extreme(ops.Min, ops.MinAlong, input, dim, keepdim)


@numpy_spelling
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest values over one or more dimensions, without indices. Ties share the gradient."""
    return _choose(ops.Amax, input, dim, keepdim)


@numpy_spelling
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest values over one or more dimensions, without indices. Ties share the gradient."""
    return _choose(ops.Amin, input, dim, keepdim)


@numpy_spelling
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """The pair `(amin, amax)`."""
    return MinAndMax(amin(input, dim, keepdim), amax(input, dim, keepdim))


def _position(kind: type[ops.Position], input: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if input._array.dtype.kind == "b":
        raise RuntimeError(f"{kind.name} does not take bool tensors. Convert with .int().")
    if dim is not None:
        dim = _occupied(kind.name, input, dim)
    elif input._array.size == 0:
        raise IndexError(f"{kind.name} has nothing to choose from: the tensor is empty.")
    return apply(kind(dim if input.ndim else None, keepdim), input)


@numpy_spelling
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first largest element along `dim`, or in the flattened tensor."""
    return _position(ops.Argmax, input, dim, keepdim)


@numpy_spelling
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened tensor."""
    return _position(ops.Argmin, input, dim, keepdim)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@numpy_spelling
def median(
    input: Tensor, dim: int | None = None, keepdim: bool = False
) -> Tensor | ValuesAndIndices:
    """The middle element of all, or `(values, indices)` along `dim`.

    Of an even number it is the lower of the two in the middle, not their mean.
    """
    if dim is not None:
        return _select(ops.MedianAlong(_occupied("median", input, dim), keepdim), input)
    if keepdim:
        raise TypeError("median takes keepdim only together with dim.")
    return apply(ops.Median(dimensions(None, input.ndim), False), input)


def _rank(name: str, k: int, least: int, input: Tensor, dim: int) -> int:
    size = input.shape[dim] if input.ndim else 1
    if not least <= operator.index(k) <= size:
        raise RuntimeError(
            f"{name} needs k from {least} to {size}, the size of dimension {dim}, but got {k}."
        )
    return operator.index(k)


@numpy_spelling
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`th smallest element along `dim`, counting from 1, as `(values, indices)`."""
    dim = _occupied("kthvalue", input, dim)
    return _select(ops.Kthvalue(dim, keepdim, _rank("kthvalue", k, 1, input, dim)), input)


@numpy_spelling
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The `k` largest (or smallest) elements along `dim`, as `(values, indices)`.

    They come best first, which `sorted=False` permits too. Of equal elements the first wins.
    """
    dim = dimension(dim, input.ndim)
    return _select(ops.Topk(dim, _rank("topk", k, 0, input, dim), largest), input)


@numpy_spelling
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> ValuesAndIndices:
    """The elements in order along `dim`, as `(values, indices)`. NaN counts as the largest.

    Equal elements keep their order, which `stable=False` permits too.
    """
    return _select(ops.Sort(dimension(dim, input.ndim), descending), input)


@numpy_spelling
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that `sort` would give."""
    return apply(ops.Argsort(dimension(dim, input.ndim), descending), input)
