"""Arrays stored by how they differ from another, or from zeros.

A loop that reads or writes one row at a time has a whole gradient or version for each turn. The
engine keeps only the rows. Stored whole, the arrays would grow with the square of the turns.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import CPU
from adept.records.file import cells
from adept.records.file.cells import Json, look_up, optional, require
from adept.records.file.packing import Packer

SMALLEST_EDITED = 1024  # elements
_REMEMBERED, _SAMPLES = 8, 4096


class Stored(NamedTuple):
    """A flat array, by its row among the arrays or among the edits. With neither, it is zeros."""

    bits: HostArray
    array: int | None = None
    edit: int | None = None


class Editor:
    def __init__(self, packer: Packer) -> None:
        self.rows: list[Json] = []
        self._packer = packer
        self._recent: dict[tuple[int, np.dtype[Any]], deque[Stored]] = defaultdict(
            lambda: deque(maxlen=_REMEMBERED)
        )

    def add(self, array: HostArray, room: float) -> tuple[Stored, int] | None:
        """Store it as an edit, or else whole, and say how many bytes that took, if they fit."""
        flat = array.ravel()
        bits, recent = flat.view(f"u{flat.itemsize}"), self._recent[flat.size, flat.dtype]
        # A reader makes nothing larger than the file's largest array.
        zeros = [Stored(np.broadcast_to(bits.dtype.type(0), bits.shape))]
        bases = [*(zeros if flat.size <= self._packer.largest else ()), *reversed(recent)]
        sample = np.arange(_SAMPLES) * 2654435761 % flat.size  # in step with no shape's rows
        own = bits[sample]
        base = min(bases, key=lambda each: np.count_nonzero(each.bits[sample] != own), default=None)
        differs = np.True_ if base is None else base.bits != bits
        cost = int(np.count_nonzero(differs)) * (8 + flat.itemsize)
        if base is None or cost > flat.nbytes // 2:
            base, cost = None, flat.nbytes
        if cost > room:
            return None
        if base is None:
            recent.append(Stored(bits, array=self._packer.add(flat, CPU)))
        else:
            positions = np.flatnonzero(differs).astype(np.int64)
            changed = [self._packer.add(each, CPU) for each in (positions, flat[positions])]
            self.rows.append([flat.size, base.array, base.edit, *changed])
            recent.append(Stored(bits, edit=len(self.rows) - 1))
        return recent[-1], cost


class Edit(NamedTuple):
    size: int
    start: HostArray | None
    earlier: Edit | None
    positions: HostArray
    elements: HostArray

    def flat(self) -> HostArray:
        chain = [self]
        while chain[-1].earlier is not None:
            chain.append(chain[-1].earlier)
        start = chain[-1].start
        flat = np.zeros(self.size, self.elements.dtype) if start is None else start.copy()
        for edit in reversed(chain):
            flat[edit.positions] = edit.elements
        return flat


def read_edit(
    cell: Json, arrays: Sequence[HostArray], edits: Sequence[Edit], largest_array: int
) -> Edit:
    size, start, earlier, positions, elements = cells.row(cell, 5)
    size = cells.count(size, largest_array)
    start, earlier = optional(arrays, start), optional(edits, earlier)
    positions, elements = look_up(arrays, positions), look_up(arrays, elements)
    kind = size, elements.dtype
    require(start is None or (start.size, start.dtype) == kind, "it does not fit its array")
    require(
        earlier is None or (earlier.size, earlier.elements.dtype) == kind,
        "it does not fit the edit before it",
    )
    require(
        positions.dtype == np.int64
        and positions.size == elements.size
        and (not positions.size or 0 <= positions.min() <= positions.max() < size),
        "its positions are out of range",
    )
    return Edit(size, start, earlier, positions, elements)
