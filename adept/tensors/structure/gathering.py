"""Reading and writing at the positions that a tensor of indices, or a mask, gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from adept.backend.foreign import type_name
from adept.graph.op import ShapeError
from adept.ops.structure import gathering as ops
from adept.ops.structure.indexing import Unindex, read
from adept.ops.structure.regions import along
from adept.tensors.arguments import dimension, need_mask, need_tensors, real_dimension
from adept.tensors.core import Operand, TensorCore
from adept.tensors.dispatch import apply
from adept.tensors.dispatch.autocast import cast_as_one_op
from adept.tensors.structure.indexing import as_value, parse_key
from adept.tensors.structure.shape import broadcast_shapes

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "argwhere", "gather", "index_add", "index_copy", "index_fill", "index_put", "index_select",
    "masked_scatter", "masked_select", "nonzero", "scatter", "scatter_add", "take",
    "take_along_dim",
]  # fmt: skip


def _check_index(name: str, index: Tensor) -> None:
    if not isinstance(index, TensorCore):
        raise TypeError(f"{name} takes its index as a tensor, not {type_name(index)}.")
    if index._array.dtype not in (np.int64, np.int32):
        raise RuntimeError(
            f"{name} needs an int64 index, not {index.dtype.name}. Convert it with .long()."
        )


def _index_vector(name: str, index: Tensor) -> Tensor:
    _check_index(name, index)
    if index.ndim > 1:
        raise IndexError(f"{name} needs a 1-d index, not shape {index._array.shape}.")
    return _with_a_dimension(index)


def _with_a_dimension(tensor: Tensor) -> Tensor:
    return tensor if tensor._array.ndim else tensor.reshape(1)


def _shaped_like(result: Tensor, model: Tensor) -> Tensor:
    """Undo `_with_a_dimension`."""
    return result if model._array.ndim else result.reshape(())


def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """Pick along `dim`. For `dim=1`: `out[i][j] = input[i][index[i][j]]`."""
    need_tensors("gather", input)
    _check_index("gather", index)
    op = ops.Gather(dimension(dim, input.ndim))
    return _shaped_like(apply(op, _with_a_dimension(input), _with_a_dimension(index)), index)


def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather`, with the other dimensions broadcast. With no `dim` both are flattened."""
    need_tensors("take_along_dim", input)
    _check_index("take_along_dim", indices)
    if dim is None:
        return gather(input.flatten(), 0, indices.flatten())
    if input.ndim != indices.ndim:
        raise ShapeError(
            f"take_along_dim needs as many dimensions in the indices, {indices._array.shape}, "
            f"as in the input, {input._array.shape}."
        )
    dim = real_dimension("take_along_dim", dim, input.ndim)
    others = [(*x._array.shape[:dim], 1, *x._array.shape[dim + 1 :]) for x in (input, indices)]
    shape = list(broadcast_shapes(*others))
    shape[dim] = -1
    if others[0] != others[1]:
        input, indices = input.expand(shape), indices.expand(shape)
    return gather(input, dim, indices)


def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at `index`, counted as if `input` were flat."""
    need_tensors("take", input)
    _check_index("take", index)
    return _shaped_like(input.flatten()[_with_a_dimension(index)], index)


def _scatter(op: ops.ScatterAdd, input: Tensor, index: Tensor, src: Operand) -> Tensor:
    _check_index(op.name, index)
    if not index._array.size:
        return input.clone()
    index = _with_a_dimension(index)
    if isinstance(src, TensorCore):
        src, used = _with_a_dimension(src), index._array.shape
        if src.ndim != len(used) or any(n < i for n, i in zip(src._array.shape, used)):
            raise ShapeError(
                f"{op.name} needs a src with as many dimensions as the index, {used}, and at "
                f"least as large, but got {src._array.shape}."
            )
        if src._array.shape != used:
            src = src[tuple(map(slice, used))]
    else:
        src = as_value(input, src)
    return _shaped_like(apply(op, _with_a_dimension(input), index, src), input)


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: float | None = None,
    reduce: str | None = None,
) -> Tensor:
    """A copy with `src` written along `dim`. For `dim=1`: `out[i][index[i][j]] = src[i][j]`.

    `src` may be one number, also given as `value`. `reduce="add"` adds rather than overwrites.
    """
    need_tensors("scatter", input)
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter needs either src or value.")
    if reduce not in (None, "add"):
        raise RuntimeError(f"scatter's reduce may be None or 'add', not {reduce!r}.")
    kind = ops.Scatter if reduce is None else ops.ScatterAdd
    return _scatter(kind(dimension(dim, input.ndim)), input, index, source)


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with `src` added along `dim`. For `dim=1`: `out[i][index[i][j]] += src[i][j]`."""
    need_tensors("scatter_add", input)
    return _scatter(ops.ScatterAdd(dimension(dim, input.ndim)), input, index, src)


def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a 1-d `index` names, in its order."""
    need_tensors("index_select", input)
    op = ops.IndexSelect(along(dimension(dim, input.ndim)))
    index = _index_vector("index_select", index)
    return _shaped_like(apply(op, _with_a_dimension(input), index), input)


def _slices(name: str, input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """`source`, checked to have one slice of `input` per index."""
    need_tensors(name, source)
    shape = list(input._array.shape or (1,))
    shape[dim] = index._array.size
    source = _with_a_dimension(source)
    if source._array.shape != tuple(shape) or source.dtype is not input.dtype:
        raise ShapeError(
            f"{name} needs a {input.dtype.name} source of shape {tuple(shape)}, one slice per "
            f"index, but got {source.dtype.name} of shape {source._array.shape}."
        )
    return source


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    """A copy with `alpha * source[i]` added to slice `index[i]` along `dim`. Repeats add up."""
    need_tensors("index_add", input)
    dim, index = dimension(dim, input.ndim), _index_vector("index_add", index)
    source = _slices("index_add", input, dim, index, source)
    scaled = source if alpha == 1 else source * as_value(input, alpha)
    return _shaped_like(apply(ops.IndexAdd(dim), _with_a_dimension(input), index, scaled), input)


def index_copy_(self: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Set slice `index[i]` along `dim` to `source[i]`."""
    dim, index = dimension(dim, self.ndim), _index_vector("index_copy", index)
    source = _slices("index_copy", self, dim, index, source)
    _with_a_dimension(self)[(*(slice(None),) * dim, index)] = source
    return self


@cast_as_one_op
def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy with slice `index[i]` along `dim` set to `source[i]`."""
    need_tensors("index_copy", input)
    return index_copy_(input.clone(), dim, index, source)


def index_fill_(self: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Set the slices along `dim` that `index` names to one number."""
    if getattr(value, "ndim", 0):
        raise RuntimeError("index_fill takes a number or a 0-d tensor. Use index_copy for more.")
    dim, index = dimension(dim, self.ndim), _index_vector("index_fill", index)
    _with_a_dimension(self)[(*(slice(None),) * dim, index)] = value
    return self


def index_fill(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """A copy with the slices along `dim` that `index` names set to one number."""
    need_tensors("index_fill", input)
    return index_fill_(input.clone(), dim, index, value)


def index_put_(
    self: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`self[indices] = values`. With `accumulate` they are added, and repeated indices add up."""
    if not isinstance(indices, tuple | list):
        raise TypeError("index_put takes a tuple of index tensors, one per dimension.")
    if not accumulate:
        self[tuple(indices)] = values
        return self
    region, tensors = parse_key(self, tuple(indices))
    part = as_value(self, values).expand_as(read(self.detach(), region, tensors))
    return self.add_(apply(Unindex(self._array.shape, (region,)), part, *tensors))


@cast_as_one_op
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written, or with `accumulate` added, at `indices`."""
    need_tensors("index_put", input)
    return index_put_(input.clone(), indices, values, accumulate)


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` is true, in one dimension. The two broadcast."""
    need_tensors("masked_select", input)
    need_mask("masked_select", mask)
    shape = broadcast_shapes(input._array.shape, mask._array.shape)
    input, mask = (x if x._array.shape == shape else x.expand(shape) for x in (input, mask))
    return input[mask]


def masked_scatter_(self: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """Set the elements where `mask` is true to the first elements of `source`, in order."""
    need_mask("masked_scatter", mask)
    target = _with_a_dimension(self)
    positions = nonzero(mask.expand_as(target), as_tuple=True)
    count = len(positions[0])
    if source.numel() < count:
        raise ShapeError(f"The mask has {count} true elements, and source only {source.numel()}.")
    target[positions] = source.flatten()[:count]
    return self


def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy with the elements where `mask` is true taken, in order, from `source`."""
    need_tensors("masked_scatter", input, source)
    need_mask("masked_scatter", mask)
    shape = broadcast_shapes(input._array.shape, mask._array.shape)
    return masked_scatter_(input.expand(shape).clone(), mask, source)


@overload
def nonzero(input: Tensor, *, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Tensor | tuple[Tensor, ...]:
    """Where the elements that are not 0 are: one row each, or one index tensor per dimension."""
    need_tensors("nonzero", input)
    if as_tuple:
        return apply(ops.Nonzero(), _with_a_dimension(input)).unbind(1)
    return apply(ops.Nonzero(), input)


def argwhere(input: Tensor) -> Tensor:
    """Where the elements that are not 0 are, one row each."""
    return nonzero(input)
