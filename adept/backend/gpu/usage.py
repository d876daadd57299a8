"""What a program can learn of its use of a GPU. It loads none of the code that runs one."""

from __future__ import annotations

import dataclasses


class OutOfMemoryError(RuntimeError, MemoryError):
    """A GPU has no room for an array."""


@dataclasses.dataclass(slots=True)
class Traffic:
    """What has passed to and from a GPU. Subtract two readings to measure some code."""

    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0
    syncs: int = 0  # times that the host waited for the GPU, as it does to download anything
    peer_copies: int = 0  # straight from another GPU
    peer_bytes: int = 0

    def __sub__(self, earlier: Traffic) -> Traffic:
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(earlier))
        return Traffic(*(now - then for now, then in pairs))
