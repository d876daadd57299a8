"""Storing arrays as edits, and reading those."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import CPU
from adept.records.edits import Edit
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
        self._numbers: dict[Edit, int] = {}  # of their rows
        self._too_large: set[Edit] = set()

    def can_start(self, edit: Edit) -> bool:
        """A reader makes nothing larger than the file's largest array."""
        return edit.origin is not None or edit.size <= self._packer.largest

    def add_edit(self, edit: Edit, room: float) -> tuple[int | None, int]:
        """Store it and those that lead to it, as far as they fit. Its row, and the bytes taken."""
        chain, cost = edit.since(lambda e: e in self._numbers or e in self._too_large), 0
        for each in chain:
            start, earlier = (None, each.base) if isinstance(each.base, Edit) else (each.base, None)
            own = each.count * (8 + each.dtype.itemsize)
            own += 0 if start is None or self._packer.has(start) else start.nbytes
            if earlier in self._too_large or cost + own > room or not self.can_start(each):
                self._too_large.add(each)
                continue
            array = None if start is None else self._packer.add(start, CPU)
            changed = [self._packer.add(part, CPU) for part in each.changes()]
            self._numbers[each], cost = len(self.rows), cost + own
            self.rows.append([each.size, array, earlier and self._numbers[earlier], *changed])
        return self._numbers.get(edit), cost

    def add(self, array: HostArray, room: float) -> tuple[Stored, int] | None:
        """Store it as an edit of a recent one, or whole, if that fits; and say in what bytes."""
        flat = array.ravel()
        bits, recent = flat.view(f"u{flat.itemsize}"), self._recent[flat.size, flat.dtype]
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
        earlier is None or (earlier.size, earlier.dtype) == kind,
        "it does not fit the edit before it",
    )
    require(
        positions.dtype == np.int64
        and positions.size == elements.size
        and (not positions.size or 0 <= positions.min() <= positions.max() < size),
        "its positions are out of range",
    )
    return Edit(*kind, earlier or start, positions.size, lambda: (positions, elements))
