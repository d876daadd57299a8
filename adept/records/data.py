"""The numbers of a pass: whole arrays, ways to rebuild them, or only their summaries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from adept.backend.base import Array
from adept.backend.devices import CPU, Device
from adept.records.clues import Clues
from adept.records.edits import Edited
from adept.records.measure import Placed, norms
from adept.records.summary import Summary, summarise

_MOST_EDITS = 100_000
_ELEMENTS_PER_EDIT = 2000  # copying so many takes about as long


class NotKeptError(RuntimeError):
    """Something that was asked for needs values that nobody kept."""


class DeviceName(NamedTuple):
    """Where a tensor lived. This machine may have no such device."""

    type: str
    number: int | None = None
    simulated: bool = False

    @staticmethod
    def of(device: Device) -> DeviceName:
        return DeviceName(device.type, device.index, device.simulated)

    @property
    def label(self) -> str:
        return f"{self} (simulated)" if self.simulated else str(self)

    def __str__(self) -> str:
        return self.type if self.number is None else f"{self.type}:{self.number}"


class Allocation(NamedTuple):
    """Memory that some data kept alive while the pass ran."""

    device: DeviceName
    identity: int
    size: int  # in bytes
    used: int  # of those, by this data


class Data:
    """One array's numbers, which never change. Every record that has them shares this object."""

    __slots__ = (
        "array",
        "as_edit",
        "clues",
        "device",
        "footprint",
        "how",
        "norm",
        "rebuild",
        "summary",
    )

    def __init__(
        self,
        array: Array | None,
        device: Device = CPU,
        rebuild: Callable[[], Array | None] | None = None,
        summary: Summary | None = None,
        how: str = "kept",
        footprint: Sequence[Allocation] | None = None,
    ) -> None:
        self.array = array  # None unless it is at hand
        self.device = device  # where it is now, or where `rebuild` puts it
        self.rebuild = rebuild
        # Perhaps a cheaper form of that. It takes a dict in which to note what several share.
        self.as_edit: Callable[[dict[Any, Any]], Edited | None] | None = None
        self.summary = summary  # what is left of an array that was too large to keep
        self.clues: Clues | None = None  # beside it, until the findings have been made
        self.how = how  # a node saved it: "kept", "packed", "offloaded" or "recomputed"
        self.footprint = footprint  # None if that is simply the array's own
        self.norm = None if summary is None else summary.whole_norm  # see `measure`

    @property
    def is_whole(self) -> bool:
        """Whether it has its elements, or a way to rebuild them."""
        return self.array is not None or self.rebuild is not None

    @property
    def has_numbers(self) -> bool:
        """Whether it is whole or has a summary."""
        return self.is_whole or self.summary is not None

    def placed(self) -> Placed | None:
        """The array and its device, or None if it was not kept whole."""
        array = self.array if self.rebuild is None else self.rebuild()
        return None if array is None else (array, self.device)

    def allocations(self, device: DeviceName) -> Sequence[Allocation]:
        """What it keeps alive, given the `device` of its tensor."""
        if self.footprint is not None or self.array is None:
            return self.footprint or ()
        identity, size = self.device._backend.allocation(self.array)
        return [tuple.__new__(Allocation, (device, identity, size, self.array.nbytes))]


NOT_KEPT = Data(None)


def measure(datas: Iterable[Data | None]) -> None:
    """Fill in the norms of the arrays that are at hand, with few copies from each device."""
    todo = [
        each
        for each in dict.fromkeys(datas)
        if each is not None and each.norm is None and each.array is not None
    ]
    for each, norm in zip(todo, norms([(each.array, each.device) for each in todo]).tolist()):
        each.norm = norm


def measure_rebuilt(sizes: Mapping[Data, int]) -> None:
    """The same for versions of arrays that were edited later, given how many elements each has.

    Rebuilding one copies it and may undo an edit for each of the others. So that a loop over a
    table's rows stays linear, only an even sample of very many is measured.
    """
    work = len(sizes) ** 2 + sum(sizes.values()) // _ELEMENTS_PER_EDIT
    for each in list(sizes)[:: work // _MOST_EDITS + 1]:
        if each.norm is None and (placed := each.placed()):
            each.norm = norms([placed]).item()


def summary_of(data: Data) -> Summary | None:
    """On the host, or None if nothing was kept. For a sum, see `Flow.gradient_data`."""
    placed = None if data.summary else data.placed()
    return summarise(*placed) if placed else data.summary
