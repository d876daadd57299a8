"""adept beside PyTorch, as Markdown tables. docs/performance.md says how to read them.

python -m benchmarks.engine [section ...] [--rounds 20] [--threads 1 2]
"""

import argparse
import importlib.metadata
import importlib.util
import os
import platform
import re
from pathlib import Path

from benchmarks import isolated, workers
from benchmarks.rivals import RIVALS
from benchmarks.timing import milliseconds, print_table, ratio
from benchmarks.workers import timed_apart, training
from tests.support.workloads import WORKLOADS

NAMES = [workload.__name__ for workload in WORKLOADS]
STEP_TARGETS = {"tiny_ops": 1.3, "small_mlp": 0.9, "mlp": 0.95, "cnn": 0.8, "transformer": 1.0}
RECORDING_TARGETS = {"small_mlp": 1.25}


def processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def machine(options):
    products = [(workers.product, library) for library in ("numpy", "torch")]
    ours, theirs = timed_apart(products, max(1, options.rounds // 2))
    numpy, torch = map(importlib.metadata.version, ("numpy", "torch"))
    print(
        f"{processor()}, {os.cpu_count()} cores. Python {platform.python_version()}, NumPy "
        f"{numpy}, PyTorch {torch}. On one thread NumPy's 512×512 matrix product takes "
        f"{ratio(ours, theirs):.2f} of PyTorch's time."
    )


def steps(options):
    for threads in options.threads:
        rows = []
        for name in NAMES:
            both = [(training, library, name) for library in ("adept", "torch")]
            ours, theirs = timed_apart(both, options.rounds, threads)
            target = STEP_TARGETS[name] if threads == 1 else ""
            times = milliseconds(ours), milliseconds(theirs)
            rows.append([name, *times, ratio(ours, theirs), f"{target}"])
        title = f"A training step on {threads} thread{'s' * (threads > 1)}"
        print_table(title, ["workload", "adept, ms", "PyTorch, ms", "ratio", "target"], rows)


def _beside_pytorch(title, workload, others, rounds, absent=()):
    engines = {"PyTorch": (training, "torch", workload), "adept": (training, "adept", workload)}
    engines |= others
    samples = timed_apart(engines.values(), rounds)
    rows = [[name, milliseconds(s), ratio(s, samples[0])] for name, s in zip(engines, samples)]
    print_table(title, ["engine", "ms", "over PyTorch"], [*rows, *absent])


def rivals(options):
    others, absent = {}, []
    for name, (module, _) in RIVALS.items():
        if importlib.util.find_spec(module):
            others[name] = workers.rival, name
        else:
            absent.append([name, f"needs `pip install {module}`", ""])
    _beside_pytorch("Other engines on tiny_ops", "tiny_ops", others, options.rounds, absent)


def floor(options):
    others = {"NumPy by hand": (workers.mlp_by_hand,)}
    _beside_pytorch("mlp with no engine at all", "mlp", others, options.rounds)


def recording(options):
    rows = []
    for name in NAMES:
        ways = (
            (training, "adept", name),
            (workers.in_record, name),
            (workers.under_the_extension, name),
        )
        plain, *others = timed_apart(ways, options.rounds, same_loss=False)
        rows.append(
            [name, *(ratio(s, plain) for s in others), f"{RECORDING_TARGETS.get(name, '')}"]
        )
    header = ["workload", "in `record()`", "under the extension", "target"]
    print_table("A recorded step over an unrecorded one", header, rows)


def scaling(options):
    sizes = {"tiny_ops": 1000, "small_mlp": 100, "mlp": 128, "cnn": 64, "transformer": 16}
    rows, rounds = [], max(1, options.rounds // 4)
    for name, size in sizes.items():
        growths = []
        for library in ("adept", "torch"):
            both = [(training, library, name, each) for each in (10 * size, size)]
            growths.append(ratio(*timed_apart(both, rounds, same_loss=False)))
        what = "length" if name == "tiny_ops" else "batch"
        rows.append([name, f"{what} {size:,} to {10 * size:,}", *growths])
    print_table("Time at ten times the size", ["workload", "size", "adept", "PyTorch"], rows)


def memory(options):
    if not isolated.STATUS.exists():
        print("\nMemory is measured on Linux only.")
        return
    rows = []
    for workload in WORKLOADS:
        # With a fixed threshold glibc hands freed arrays back, so what is resident is what is live.
        ours, theirs = (
            isolated.measure(
                isolated.peak_memory, T, workload.__name__, MALLOC_MMAP_THRESHOLD_="65536"
            )
            for T in ("adept", "torch")
        )
        share = ours / theirs if max(ours, theirs) >= 1 else "too small to tell"
        rows.append([workload.__name__, f"{ours:.1f}", f"{theirs:.1f}", share])
    print_table("Peak memory", ["workload", "adept, MiB", "PyTorch, MiB", "ratio"], rows)
    marks = [100, 2500, 5000, 7500, 10_000]
    rows = [
        [label, *(f"{mib:.1f}" for mib in isolated.measure(isolated.memory_over_time, on, marks))]
        for label, on in (("unrecorded", False), ("under the extension", True))
    ]
    title = "Resident MiB over 10,000 steps of small_mlp, with the collector off"
    print_table(title, ["after step", *(f"{mark:,}" for mark in marks)], rows)


SECTIONS = {
    each.__name__: each for each in (machine, steps, rivals, floor, recording, scaling, memory)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=20, help="samples behind each mean")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="for `steps`")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    for name in options.sections or SECTIONS:
        SECTIONS[name](options)


if __name__ == "__main__":
    main()
