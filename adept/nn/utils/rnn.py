"""Batches of sequences of different lengths: padded to one length, or packed without padding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adept.backend.devices import CPU
from adept.backend.dtypes import int64
from adept.graph.op import ShapeError
from adept.tensors.arguments import need_tensors
from adept.tensors.creation.data import tensor
from adept.tensors.structure.joining import cat, stack
from adept.tensors.tensor import Tensor

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
    "pad_sequence",
]  # fmt: skip


class PackedSequence(NamedTuple):
    """Every sequence's first step, then the second of those that have one, and so on.

    A recurrent layer given this stops at each sequence's own end.
    """

    data: Tensor
    batch_sizes: Tensor  # how many sequences have each step; always on the CPU
    sorted_indices: Tensor | None = None  # the order of the batch here: longest first
    unsorted_indices: Tensor | None = None  # the way back

    def to(self, *args: Any, **kwargs: Any) -> PackedSequence:
        """The sequences on another device, or in another dtype."""
        data = self.data.to(*args, **kwargs)
        orders = [None if order is None else order.to(data.device) for order in self[2:]]
        return PackedSequence(data, self.batch_sizes, *orders)


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack (length, ...) tensors into (longest, batch, ...), or (batch, longest, ...)."""
    listed = list(sequences)
    if not listed:
        raise RuntimeError("pad_sequence needs at least one sequence.")
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side is 'left' or 'right', not {padding_side!r}.")
    longest = max(map(len, listed))
    padded = [_lengthened(each, longest, padding_value, padding_side) for each in listed]
    return stack(padded, 0 if batch_first else 1)


def _lengthened(x: Tensor, length: int, value: float, side: str = "right") -> Tensor:
    if len(x) == length:
        return x
    filler = x.new_full((length - len(x), *x.shape[1:]), value)
    return cat([x, filler] if side == "right" else [filler, x])


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Drop the padding. The longest sequence must come first, unless not `enforce_sorted`."""
    need_tensors("pack_padded_sequence", input)
    sizes = np.array(lengths.tolist() if isinstance(lengths, Tensor) else lengths, dtype=np.int64)
    input = input.transpose(0, 1) if batch_first else input
    steps, batch = input.shape[:2]
    if sizes.shape != (batch,) or not batch or sizes.min() < 1 or sizes.max() > steps:
        raise ShapeError(f"lengths needs {batch} numbers from 1 to {steps}, not {sizes.tolist()}.")
    order = np.argsort(-sizes, kind="stable")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError("The lengths are not in decreasing order. Pass enforce_sorted=False.")
    present = np.arange(sizes.max())[:, None] < sizes[order]
    step, rank = np.nonzero(present)
    device = input.device
    data = input[tensor(step, int64, device), tensor(order[rank], int64, device)]
    orders = [] if enforce_sorted else [order, np.argsort(order)]
    return PackedSequence(
        data, tensor(present.sum(1), int64, CPU), *[tensor(each, int64, device) for each in orders]
    )


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of (length, ...) tensors."""
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undo `pack_padded_sequence`: the padded batch in its first order, and the lengths."""
    sizes = sequence.batch_sizes.tolist()
    if total_length is not None and total_length < len(sizes):
        raise ValueError(f"total_length={total_length} is less than the longest, {len(sizes)}.")
    padded = pad_sequence(sequence.data.split(sizes), True, padding_value)
    padded = _lengthened(padded, total_length or len(sizes), padding_value)
    lengths = tensor([sum(size > rank for size in sizes) for rank in range(sizes[0])], device=CPU)
    if sequence.unsorted_indices is not None:
        padded = padded[:, sequence.unsorted_indices]
        lengths = lengths[sequence.unsorted_indices.cpu()]
    return padded.transpose(0, 1) if batch_first else padded, lengths
