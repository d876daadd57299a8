"""adept beside PyTorch, as Markdown tables. docs/performance.md says how to read them.

python -m benchmarks.engine [section ...] [--rounds 31] [--threads 1]
"""

import argparse
import gc
import importlib.util
import os
import platform
import re
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import adept
from benchmarks import isolated
from benchmarks.rivals import RIVALS, mlp_by_hand
from benchmarks.timing import in_turn, milliseconds, print_table, ratio
from tests.cases.on_device import OnDevice
from tests.support import workloads
from tests.support.workloads import WORKLOADS

STEP_TARGETS = {"tiny_ops": 1.5, "small_mlp": 1.0, "mlp": 0.9, "cnn": 2.5, "transformer": 1.3}
RECORDING_TARGETS = {"small_mlp": 2.0, "transformer": 1.3}


def processor():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def machine(timed):
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512)).astype("f")
    x, y = torch.tensor(a), torch.tensor(b)
    print(
        f"{processor()}, {os.cpu_count()} cores, {torch.get_num_threads()} in use. Python "
        f"{platform.python_version()}, NumPy {np.__version__}, PyTorch {torch.__version__}. "
        f"NumPy's 512×512 matrix product takes {ratio(*timed([lambda: a @ b, lambda: x @ y])):.2f} "
        "of PyTorch's time."
    )


def steps(timed):
    rows = []
    for workload in WORKLOADS:
        name = workload.__name__
        ours, theirs = timed([workload(T)[0] for T in (adept, torch)])
        times = milliseconds(ours), milliseconds(theirs)
        rows.append([name, *times, ratio(ours, theirs), f"{STEP_TARGETS[name]}"])
    print_table(
        "A training step", ["workload", "adept, ms", "PyTorch, ms", "ratio", "target"], rows
    )


def rivals(timed):
    engines = {"PyTorch": workloads.tiny_ops(torch)[0], "adept": workloads.tiny_ops(adept)[0]}
    absent = []
    for name, (module, build) in RIVALS.items():
        if importlib.util.find_spec(module):
            engines[name] = build()
        else:
            absent.append([name, f"needs `pip install {module}`", ""])
    losses = [step() for step in engines.values()]
    np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
    samples = timed(list(engines.values()))
    rows = [[name, milliseconds(s), ratio(s, samples[0])] for name, s in zip(engines, samples)]
    print_table("Other engines on tiny_ops", ["engine", "ms", "over PyTorch"], rows + absent)


def floor(timed):
    (theirs, _), (ours, model) = workloads.mlp(torch), workloads.mlp(adept)
    weights = [parameter.numpy().copy() for parameter in model.parameters()]
    by_hand = mlp_by_hand(weights, ours.inputs.numpy(), ours.targets.numpy())
    engines = {"PyTorch": theirs, "adept": ours, "NumPy by hand": by_hand}
    for _ in range(3):
        losses = [step() for step in engines.values()]
        np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
    samples = timed(list(engines.values()))
    rows = [[name, milliseconds(s), ratio(s, samples[0])] for name, s in zip(engines, samples)]
    print_table("mlp with no engine at all", ["engine", "ms", "over PyTorch"], rows)


def _inside(block, step):
    def action():
        with block():
            step()

    return action


def recording(timed):
    rows = []
    for workload in WORKLOADS:
        name, step = workload.__name__, workload(adept)[0]
        log, extension = isolated.notebook_recording()
        while log.overflow_advice is None:  # once it is full, each op also pushes an old one out
            _inside(extension, step)()
        plain, *others = timed([step, _inside(adept.record, step), _inside(extension, step)])
        log.close()
        rows.append(
            [name, *(ratio(s, plain) for s in others), f"{RECORDING_TARGETS.get(name, '')}"]
        )
    header = ["workload", "in `record()`", "under the extension", "target"]
    print_table("A recorded step over an unrecorded one", header, rows)

    # A median passes over the collector's rare full scans, so here every round counts.
    step, (log, extension) = workloads.small_mlp(adept)[0], isolated.notebook_recording()
    totals = {"filling": [0.0, 0.0], "full": [0.0, 0.0]}
    for _ in range(100):
        spent = totals["filling" if log.overflow_advice is None else "full"]
        for at, action in enumerate([_inside(extension, step), step]):
            start = time.process_time()
            for _ in range(100):
                action()
            spent[at] += time.process_time() - start
    log.close()
    rows = [[phase, recorded / plain] for phase, (recorded, plain) in totals.items()]
    title = "The same for 10,000 steps of small_mlp under the extension, in total"
    print_table(title, ["the recording is", "ratio"], rows)


def scaling(timed):
    sizes = {"tiny_ops": 1000, "small_mlp": 100, "mlp": 128, "cnn": 64, "transformer": 16}
    rows = []
    for workload in WORKLOADS:
        name, size = workload.__name__, sizes[workload.__name__]
        growths = [
            ratio(*timed([workload(T, 10 * size)[0], workload(T, size)[0]], fraction=4))
            for T in (adept, torch)
        ]
        what = "length" if workload is workloads.tiny_ops else "batch"
        rows.append([name, f"{what} {size:,} to {10 * size:,}", *growths])
    print_table("Time at ten times the size", ["workload", "size", "adept", "PyTorch"], rows)


def memory(timed):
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


def launches(timed):
    if platform.system() != "Linux" or not importlib.util.find_spec("cupy"):
        print("\nCounting kernel launches needs CuPy on Linux, though no GPU.")
        return
    fused, plain = (isolated.measure(isolated.launches, fuse) for fuse in (True, False))
    rows = [[name, count, plain[name][0], syncs] for name, (count, syncs) in fused.items()]
    header = ["workload", "launches", "without fusion", "syncs"]
    print_table("Kernel launches and syncs in a step on a GPU", header, rows)


def cuda(timed):
    if not (torch.cuda.is_available() and adept.cuda.is_available()) or adept.cuda.is_simulated():
        print("\nNo GPU that both adept and PyTorch can use, so no step was timed on one.")
        return
    rows = []
    for workload in WORKLOADS:
        with torch.device("cuda"):
            both = [workload(OnDevice("cuda"))[0], workload(torch)[0]]
        ours, theirs = timed(both, clock=time.perf_counter)  # a step ends by waiting for its loss
        times = milliseconds(ours), milliseconds(theirs)
        rows.append([workload.__name__, *times, ratio(ours, theirs)])
    title = f"A training step on {adept.cuda.get_device_name()}"
    print_table(title, ["workload", "adept, ms", "PyTorch, ms", "ratio"], rows)


SECTIONS = {
    each.__name__: each
    for each in (steps, rivals, floor, recording, scaling, memory, launches, cuda)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=31, help="samples behind each median")
    parser.add_argument("--threads", type=int, default=1, help="for both libraries")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    # CPU time leaves out other programs, but would add up the time of several threads.
    default_clock = time.process_time if options.threads == 1 else time.perf_counter

    def timed(actions, fraction=1, clock=default_clock):
        return in_turn(actions, max(1, options.rounds // fraction), clock)

    torch.set_num_threads(options.threads)
    for T in (adept, torch):  # PyTorch imports much of itself at an optimizer's first step
        workloads.small_mlp(T)[0]()
    gc.freeze()  # the collector stays on, but adept does not pay for scanning PyTorch's modules
    with threadpool_limits(options.threads):
        machine(timed)
        for name in options.sections or SECTIONS:
            SECTIONS[name](timed)


if __name__ == "__main__":
    main()
