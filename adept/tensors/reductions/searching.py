"""Looking values up in a sorted sequence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.dtypes import int32, promote_types
from adept.backend.foreign import refuse_pytorch
from adept.graph.op import ShapeError
from adept.ops.reductions import searching as ops
from adept.tensors.arguments import need_tensors, number
from adept.tensors.core import Operand, TensorCore
from adept.tensors.creation.filled import full
from adept.tensors.dispatch import apply
from adept.tensors.dispatch.operands import result_type

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["bucketize", "isin", "searchsorted"]


def _beside(operand: Operand, other: Tensor) -> Tensor:
    """A tensor as it is, or a number as a 0-d tensor that can be compared with `other`."""
    if isinstance(operand, TensorCore):
        return operand
    value = number(operand, "What is not a tensor")
    return full((), value, dtype=result_type(other, value), device=other.device)


def _search(op: ops.Searchsorted, sequence: Tensor, input: Operand, out_int32: bool) -> Tensor:
    values = _beside(input, sequence)
    batched = sequence.ndim > 1
    if not sequence.ndim or (batched and sequence.shape[:-1] != values.shape[:-1]):
        raise ShapeError(
            f"{op.name} needs one sorted vector, or one for each row of the values, but got "
            f"shapes {tuple(sequence.shape)} and {tuple(values.shape)}."
        )
    places = apply(op, sequence, values)
    return places.to(int32) if out_int32 else places


def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each value would be inserted to keep the last dimension of `sorted_sequence` sorted.

    That is before any equal entries, or with `right=True` or `side="right"` after them.
    `sorter` holds the indices that sort a sequence which is not sorted yet.
    """
    need_tensors("searchsorted", sorted_sequence)
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f'side is "left" or "right", and agrees with right, but got {side!r}.')
    if sorter is not None:
        if sorter.shape != sorted_sequence.shape:
            raise ShapeError(f"sorter needs the sequence's shape, not {tuple(sorter.shape)}.")
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    return _search(ops.Searchsorted(right or side == "right"), sorted_sequence, input, out_int32)


def bucketize(
    input: Operand, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """How many of the sorted `boundaries` are below each value; with `right`, at or below it."""
    need_tensors("bucketize", boundaries)
    if boundaries.ndim != 1:
        raise ShapeError(f"bucketize needs a vector of boundaries, not {tuple(boundaries.shape)}.")
    return _search(ops.Bucketize(right), boundaries, input, out_int32)


def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each of `elements` occurs in `test_elements`. One of them may be a number.

    `invert` asks whether it does not. The result is right whatever `assume_unique` promises.
    """
    refuse_pytorch("isin", elements, test_elements)
    given = elements if isinstance(elements, TensorCore) else test_elements
    if not isinstance(given, TensorCore):
        raise TypeError("isin needs at least one tensor. Convert with adept.tensor(...).")
    values, known = _beside(elements, given), _beside(test_elements, given)
    dtype = promote_types(values.dtype, known.dtype)
    values, known = values.detach().to(dtype), known.detach().to(dtype).flatten().sort()[0]
    found = searchsorted(known, values, right=True) > searchsorted(known, values)
    return ~found if invert else found
