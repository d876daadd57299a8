"""Handing a tensor to another process, and loader throughput beside PyTorch's.

python -m benchmarks.shared_memory [--quick]
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import multiprocessing
import statistics
import time
from typing import Any

import numpy as np

import adept


def receive(inbox: Any, outbox: Any) -> None:
    while (tensor := inbox.get()) is not None:
        total = tensor[::1024].sum().item()  # touches every page
        del tensor
        outbox.put(total)


def handover(megabytes: int, repeats: int) -> dict[str, float]:
    """Median seconds from `put` until the receiver has read from every page and answered."""
    context = multiprocessing.get_context("spawn")
    inbox, outbox = context.Queue(), context.Queue()
    receiver = context.Process(target=receive, args=(inbox, outbox), daemon=True)
    receiver.start()
    private = adept.ones(megabytes * 250_000)
    shared, expected = private.clone().share_memory(), private[::1024].numel()
    ways = {
        "pickled through a queue": lambda: private,
        "`share_memory()`, then sent": lambda: private.clone().share_memory(),
        "already shared": lambda: shared,
    }
    medians = {}
    for way, prepare in ways.items():
        times = []
        for _ in range(repeats + 1):
            start = time.perf_counter()
            inbox.put(prepare())
            assert outbox.get() == expected
            times.append(time.perf_counter() - start)
        medians[way] = statistics.median(times[1:])
    inbox.put(None)
    receiver.join()
    return medians


class Images:
    """Random crops of one picture, made with NumPy so that both loaders do the same work."""

    def __init__(self, count: int, side: int) -> None:
        self.count, self.side = count, side
        self.picture = np.random.default_rng(0).integers(0, 256, (3, 256, 256), dtype=np.uint8)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        top, left = np.random.randint(0, 256 - self.side, 2)
        crop = self.picture[:, top : top + self.side, left : left + self.side]
        return (crop.astype(np.float32) - 128) / 64, index % 10


def throughput(library: str, workload: str, count: int, repeats: int, **options: Any) -> float:
    """Samples a second in the median epoch, from `iter(loader)` to its end."""
    lib = importlib.import_module(library)
    if workload == "table":
        dataset = lib.utils.data.TensorDataset(lib.ones(count, 784), lib.arange(count))
    else:
        dataset = Images(count, int(workload))
    loader = lib.utils.data.DataLoader(dataset, batch_size=64, shuffle=True, **options)
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        seen = sum(len(labels) for _, labels in loader)
        times.append(time.perf_counter() - start)
        assert seen == count
    return count / statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    shrink, repeats = (20, 1) if parser.parse_args().quick else (1, 3)

    print(f"| a {100 // shrink} MB tensor | ms |\n| --- | ---: |")
    for way, seconds in handover(100 // shrink, 2 * repeats + 1).items():
        print(f"| {way} | {seconds * 1000:.1f} |")

    libraries = ["adept", "torch"] if importlib.util.find_spec("torch") else ["adept"]
    workloads = {
        "table": ("TensorDataset, 784 floats", 60_000),
        "32": ("3×32×32 crops", 50_000),
        "224": ("3×224×224 crops", 3_200),
    }
    settings: dict[str, dict[str, Any]] = {
        "0": {},
        "2": {"num_workers": 2},
        "2, persistent": {"num_workers": 2, "persistent_workers": True},
    }
    print(f"\n| samples a second, batches of 64 | workers | {' | '.join(libraries)} |")
    print("| --- | --- |" + " ---: |" * len(libraries))
    for workload, (title, count) in workloads.items():
        for workers, options in settings.items():
            rates = [
                throughput(x, workload, count // shrink, repeats, **options) for x in libraries
            ]
            print(f"| {title} | {workers} | {' | '.join(f'{r:,.0f}' for r in rates)} |", flush=True)


if __name__ == "__main__":
    main()
