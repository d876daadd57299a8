"""Linear maps that work along one dimension at a time: average pooling, resizing and padding.

Along a dimension, each element of the result is a weighted sum of a few elements of the input. An
op only lists those terms. The derivative uses the same terms with input and result swapped.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.graph.op import Op, Promotion, derivative
from adept.ops.half import narrow, wide

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Terms(NamedTuple):
    """Element `i` of the result is `sum(weights[i] * x[sources[i]])`. Both are on the host."""

    sources: HostArray
    weights: HostArray | float  # it broadcasts to `sources`; a term of weight 0 is left out


class Recipe(NamedTuple):
    """How to work out the terms along one dimension: `terms(input's length, *arguments)`."""

    terms: Callable[..., Terms]
    arguments: tuple[Any, ...]


@functools.lru_cache(maxsize=64)
def source_table(
    recipe: Recipe, length: int, transposed: bool
) -> tuple[HostArray, HostArray, bool]:
    """Sources and weights as (term, result), and whether any term is a filler.

    A filler evens out the number of terms. It reads a 0 that is put after the input's end, since
    weight 0 on a real element would turn an infinity into NaN.
    """
    sources, weights = recipe.terms(length, *recipe.arguments)
    weights = np.broadcast_to(weights, sources.shape)
    results, terms = np.nonzero(weights)
    count, sources, weights = len(sources), sources[results, terms], weights[results, terms]
    if transposed:
        order = np.argsort(sources, kind="stable")
        results, sources, weights = sources[order], results[order], weights[order]
        count, length = length, count
    slots = np.arange(len(results)) - np.searchsorted(results, results)
    shape = (slots.max(initial=0) + 1, count)
    source_table, weight_table = np.full(shape, length), np.ones(shape)
    source_table[slots, results], weight_table[slots, results] = sources, weights
    return source_table, weight_table, len(results) < source_table.size


def _combine(
    xp: ArrayModule, x: Array, axis: int, sources: HostArray, weights: HostArray, fillers: bool
) -> Array:
    if fillers:
        zero = xp.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]), dtype=x.dtype)
        x = xp.concatenate([x, zero], axis=axis)
    x, total = xp.ascontiguousarray(x), None
    step = max(1, x.shape[axis] // max(1, sources.shape[1]))  # about an input's worth at a time
    for start in range(0, len(sources), step):
        terms = xp.take(x, xp.asarray(sources[start : start + step]), axis=axis)
        scale = weights[start : start + step]
        if (scale != 1).any():
            scale = scale.reshape(*scale.shape, *[1] * (x.ndim - axis - 1))
            terms *= xp.asarray(scale.astype(x.dtype))
        part = terms.squeeze(axis) if terms.shape[axis] == 1 else terms.sum(axis=axis)
        total = part if total is None else xp.add(total, part, out=total)
    return total


def resample(
    xp: ArrayModule, x: Array, recipes: list[Recipe], size: Shape, transposed: bool = False
) -> Array:
    """Map the last dimensions of `x`. `size` is theirs on the input side of the recipes."""
    out = wide(x)
    for axis, (recipe, length) in enumerate(zip(recipes, size), x.ndim - len(size)):
        out = _combine(xp, out, axis, *source_table(recipe, length, transposed))
    return narrow(out, x)


class Resampling(Op):
    promotion = Promotion.SAME_FLOAT

    def recipes(self) -> list[Recipe]:
        """One for each of the last dimensions."""
        raise NotImplementedError

    def resample(self, xp: ArrayModule, x: Array) -> Array:
        recipes = self.recipes()
        return resample(xp, x, recipes, x.shape[-len(recipes) :])

    @derivative("resampled_back({grad})")
    def grad_x(self, grad: Tensor, x_shape: Shape) -> Tensor:
        return ResampleBackward(self, x_shape[-len(self.recipes()) :]).apply(grad)


class ResampleBackward(Op):
    original: Resampling
    size: Shape

    def forward(self, xp: ArrayModule, g: Array) -> Array:
        return resample(xp, g, self.original.recipes(), self.size, transposed=True)

    @derivative("resampled({grad})")
    def grad_g(self, grad: Tensor) -> Tensor:
        return self.original.apply(grad)
