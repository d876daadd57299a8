"""Noticing that a `.grad` of PyTorch's was not cleared after an update, as `staleness` does."""

from __future__ import annotations

import functools
from typing import Any

from adept.graph.sites import Site
from adept.pytorch.memory import version_of, writes
from adept.pytorch.twins import Reference, Twin, gone
from adept.tensors.staleness import Accumulation

_accumulation = functools.partial(tuple.__new__, Accumulation)  # with no Python call
_UNKNOWN = gone, 0, 0


def _stamp(tensor: Any) -> Any:
    return Reference(tensor), version_of(tensor), writes.count


def is_unchanged(tensor: Any, stamp: Any) -> bool:
    reference, version, count = stamp
    is_same = tensor is not None and reference() is tensor and version_of(tensor) == version
    return is_same and not writes.since(tensor, count)


def was_updated(leaf: Any, twin: Twin) -> bool:
    last = twin.accumulation
    return last is not None and twin.grad_was_read and not is_unchanged(leaf, last.values)


def stale_updates(leaf: Any, twin: Twin) -> int:
    """How many updates have used the gradient that is in `.grad` now."""
    last = twin.accumulation
    if last is None or not is_unchanged(leaf.grad, last.grad):
        return 0
    return last.stale_updates + was_updated(leaf, twin)


def note_added(leaf: Any, grad: Any, twin: Twin, stale: int, site: Site | None, order: int) -> None:
    passes = 1 if twin.accumulation is None else twin.accumulation.passes + 1
    twin.accumulation = _accumulation((_stamp(leaf), _stamp(grad), passes, stale, site, order))
    twin.grad_was_read = False


def forget_tensors(twin: Twin) -> None:
    """Once nothing records, nothing can tell whether they are unchanged."""
    last: Any = twin.accumulation
    if last is not None and last.grad is not _UNKNOWN:
        twin.accumulation = last._replace(values=_UNKNOWN, grad=_UNKNOWN)


def note_used(grad: Any, twin: Twin) -> None:
    """An optimizer is using `.grad`, which may have been clipped or scaled since backward."""
    twin.grad_was_read, last = True, twin.accumulation
    if last is not None and not is_unchanged(grad, last.grad):
        twin.accumulation = last._replace(grad=_stamp(grad))
