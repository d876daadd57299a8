"""Showing how far a long export has come."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable

from tqdm import tqdm

_PATIENCE = 1.0  # seconds before a bar appears


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # else tqdm leaves a thread running, which makes a later fork unsafe


# tqdm's own lock is one of multiprocessing's, after which `set_start_method` would raise.
_Bar.set_lock(threading.RLock())


def counting(count: int, what: str, unit: str) -> Iterable[int]:
    """`range(count)`, with a bar on standard output once it takes a while."""
    return _Bar(range(count), what, unit=unit, delay=_PATIENCE, file=sys.stdout)


def until(is_done: Callable[[], bool], what: str, unit: str) -> Iterable[object]:
    """The same for a job whose length is not known."""
    return _Bar(iter(is_done, True), what, unit=unit, delay=_PATIENCE, file=sys.stdout)
