"""Cutting a tensor along one dimension. Every piece is a view."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.foreign import refuse_pytorch
from adept.graph.op import ShapeError
from adept.ops.structure import indexing as ops
from adept.tensors.arguments import Sizes, dimension, need_tensors, real_dimension, sizes
from adept.tensors.core import TensorCore
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["chunk", "narrow", "select", "split", "tensor_split", "unbind"]


def _piece(kind: type[ops.Slice], input: Tensor, dim: int, part: int | slice) -> Tensor:
    return apply(kind((*(slice(None),) * dim, part, ...)), input)


def _pieces(
    kind: type[ops.Slice], input: Tensor, dim: int, lengths: Sequence[int]
) -> tuple[Tensor, ...]:
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return tuple([_piece(kind, input, dim, slice(start, stop)) for start, stop in bounds])


def _lengths(total: int, each: int) -> list[int]:
    """Pieces of `each`, and a shorter one for the rest."""
    return [min(each, total - start) for start in range(0, total, each)]


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The slice at `index` along `dim`, without that dimension."""
    need_tensors("select", input)
    if not input.ndim:
        raise IndexError("select needs a tensor with at least one dimension, not a 0-d one.")
    return _piece(ops.Select, input, dimension(dim, input.ndim), operator.index(index))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The `length` slices from `start` along `dim`."""
    need_tensors("narrow", input)
    dim = real_dimension("narrow", dim, input.ndim)
    size, (start, length) = input._array.shape[dim], sizes((start, length))
    if not -size <= start <= size:
        raise IndexError(f"narrow cannot start at {start} in a dimension of size {size}.")
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise ShapeError(f"narrow cannot take {length} from {start} in a dimension of size {size}.")
    return _piece(ops.Narrow, input, dim, slice(first, first + length))


def split(tensor: Tensor, split_size_or_sections: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces along `dim`: of one size (the last may be smaller), or of each size in a list."""
    need_tensors("split", tensor)
    dim = real_dimension("split", dim, tensor.ndim)
    total = tensor._array.shape[dim]
    lengths: Sequence[int] = sizes([split_size_or_sections])
    if not isinstance(split_size_or_sections, list | tuple) and lengths[0] > 0:
        lengths = _lengths(total, lengths[0]) or [0]
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise ShapeError(
            f"split cannot cut dimension {dim} of shape {tensor._array.shape} into pieces of "
            f"{split_size_or_sections}. Give one positive size, or sizes that add up to {total}."
        )
    return _pieces(ops.Split, tensor, dim, lengths)


def split_method(self: Tensor, split_size: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Pieces along `dim`: of one size (the last may be smaller), or of each size in a list."""
    return split(self, split_size, dim)


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` equal pieces along `dim`; the last may be smaller."""
    need_tensors("chunk", input)
    dim = real_dimension("chunk", dim, input.ndim)
    if operator.index(chunks) < 1:
        raise RuntimeError(f"chunk needs a positive number of chunks, not {chunks}.")
    total = input._array.shape[dim]
    lengths = _lengths(total, -(-total // chunks)) if total else [0] * chunks
    return _pieces(ops.Chunk, input, dim, lengths)


def tensor_split(
    input: Tensor, indices_or_sections: Sizes | Tensor, dim: int = 0
) -> tuple[Tensor, ...]:
    """Exactly that many pieces along `dim`, as equal as possible; or those between indices."""
    need_tensors("tensor_split", input)
    dim = real_dimension("tensor_split", dim, input.ndim)
    refuse_pytorch("tensor_split", indices_or_sections)
    cuts: Any = indices_or_sections
    cuts = cuts.tolist() if isinstance(cuts, TensorCore) else cuts  # type: ignore[attr-defined]
    if isinstance(cuts, list | tuple):
        bounds = itertools.pairwise([0, *sizes(cuts), input._array.shape[dim]])
        return tuple([_piece(ops.Split, input, dim, slice(*pair)) for pair in bounds])
    if operator.index(cuts) < 1:
        raise RuntimeError(f"tensor_split needs a positive number of sections, not {cuts}.")
    each, longer = divmod(input._array.shape[dim], cuts)
    return _pieces(ops.Split, input, dim, [each + 1] * longer + [each] * (cuts - longer))


def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Every slice along `dim`, without that dimension: the opposite of `stack`."""
    need_tensors("unbind", input)
    if not input.ndim:
        raise IndexError("unbind needs a tensor with at least one dimension, not a 0-d one.")
    dim = dimension(dim, input.ndim)
    return tuple([_piece(ops.Unbind, input, dim, at) for at in range(input._array.shape[dim])])
