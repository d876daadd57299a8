"""Saving a pass, and opening it again: `python -m benchmarks.saved_passes`."""

from __future__ import annotations

import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import adept
from adept.viz.layout import ranks
from benchmarks.viewer import REPEATS, chain, one_sentence

PASSES: list[tuple[str, Callable[[Any], Any], float | None]] = [
    ("distilgpt2, one sentence", one_sentence, 4),
    ("distilgpt2, one sentence", one_sentence, None),
    ("chain of 10,000 ops", partial(chain, ops=10_000), None),
    ("chain of 100,000 ops", partial(chain, ops=100_000), None),
]


def seconds(action: Callable[[], object]) -> str:
    times = []
    for _ in range(REPEATS):
        ranks.rank.cache_clear()
        gc.collect()
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times):.2f} s"


def measure(build: Callable[[Any], Any], max_mib: float | None, path: Path) -> list[str]:
    with adept.record():
        kept = adept.capture(*build(adept))
    saving = seconds(partial(kept.save, path, max_mib=max_mib))
    del kept
    loading = seconds(lambda: adept.load_pass(path))
    opening = seconds(lambda: adept.viz.backward(path).close())
    return [f"{path.stat().st_size / 1e6:.1f} MB", saving, loading, opening]


def main() -> None:
    print("| pass | `max_mib` | file | saves in | loads in | loads and opens in |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for name, build, max_mib in PASSES:
            figures = measure(build, max_mib, Path(folder, "pass.adept"))
            print(f"| {name} | {max_mib} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
