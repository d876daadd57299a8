"""Showing how far a long export has come."""

from __future__ import annotations

import time
from collections.abc import Iterator

_PATIENCE = 1.0  # seconds before the first report, and between reports


def counting(count: int, what: str) -> Iterator[int]:
    """`range(count)`, reporting on one line of standard output once it takes a while."""
    last, reported = time.monotonic(), False
    for done in range(count):
        if time.monotonic() - last >= _PATIENCE:
            print(f"\r{what}: {done:,} of {count:,}", end="", flush=True)
            last, reported = time.monotonic(), True
        yield done
    if reported:
        print(f"\r{what}: {count:,} of {count:,}", flush=True)
