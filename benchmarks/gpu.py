"""Five models of real size on a GPU, beside PyTorch eager. With no GPU, what they would ask of one.

python -m benchmarks.gpu [gpt lstm ...] [--steps 20]
"""

import argparse
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import adept
from benchmarks.gpu_counts import GIB, WORKLOADS, watching_the_pool, workload_names
from benchmarks.timing import print_table
from tests.support.gpu_workloads import gpt, training_step

ROOT = Path(__file__).parent.parent


def seconds(T, device, action, calls=1):
    """For one call, with the device idle before the first and after the last."""
    wait = T.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        action()
    wait()
    return (time.perf_counter() - start) / calls


def peak_bytes(T, device, step):
    if device != "cuda":
        return None
    if T is adept and not adept.cuda.is_simulated():  # its own figure misses an op's temporaries
        with watching_the_pool() as used:
            step()
        return used["peak"]
    T.cuda.reset_peak_memory_stats()
    step()
    return T.cuda.max_memory_allocated()


def training(library, device, name, size, steps):
    """Both libraries keep their default precision, which is the same."""
    T = importlib.import_module(library)
    step, _ = training_step(T, WORKLOADS[name], device, size)
    first = seconds(T, device, step, 2) * 2  # an optimizer's second step has kernels of its own
    seconds(T, device, step, 2)
    each = seconds(T, device, step, steps)
    return {"step": each, "start": first - 2 * each, "peak": peak_bytes(T, device, step)}


def opening(size):
    """Seconds to open gpt in the viewer: the first time, which compiles, and the next."""
    loss_of_a_batch, model = gpt(adept, "cuda", size)

    def once():
        model.zero_grad()
        with adept.record():
            loss = loss_of_a_batch()
        return seconds(adept, "cuda", lambda: adept.viz.backward(loss).close())

    return once(), once()


def apart(function, *args):
    """`function(*args)` in a process that has the GPU to itself, and no compiled kernel yet."""
    call = (
        f"import json, benchmarks.gpu as gpu; print(json.dumps(gpu.{function.__name__}(*{args})))"
    )
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        printed = subprocess.check_output([sys.executable, "-c", call], cwd=ROOT, env=env)
    return json.loads(printed.splitlines()[-1])


def gpu_name():
    """None unless both libraries can use one."""
    if adept.cuda.is_simulated() or not adept.cuda.is_available():
        return None
    has_torch = importlib.util.find_spec("torch") is not None
    has_both = has_torch and importlib.import_module("torch").cuda.is_available()
    return adept.cuda.get_device_name() if has_both else None


def compare(title, names, steps, size="full", their_device="cuda", run=apart):
    rows = []
    for name in names:
        ours = run(training, "adept", "cuda", name, size, steps)
        theirs = run(training, "torch", their_device, name, size, steps)
        times = [each["step"] * 1e3 for each in (ours, theirs)]
        peaks = [each["peak"] / GIB if each["peak"] else float("nan") for each in (ours, theirs)]
        target = 3.0 if name == "lstm" else 1.5
        figures = *times, times[0] / times[1], target, *peaks, peaks[0] / peaks[1], 1.3
        rows.append([name, *figures, ours["start"], theirs["start"]])
    header = ["workload", "adept, ms", "PyTorch, ms", "ratio", "target"]
    header += ["adept's peak, GiB", "PyTorch's peak, GiB", "ratio", "target"]
    header += ["adept's first run adds, s", "PyTorch's first run adds, s"]
    print_table(f"A step of AdamW on {title}", header, rows)
    if "gpt" in names:
        header = ["the first time, s", "again, s", "target"]
        print_table("Opening gpt in the viewer", header, [[*run(opening, size), 3.0]])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="workload")
    parser.add_argument("--steps", type=int, default=20, help="behind each mean")
    options = parser.parse_args()
    names = workload_names(parser, options.names)
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if (name := apart(gpu_name)) is not None:
        compare(name, names, options.steps)
        return
    print(
        "There is no GPU that both adept and PyTorch can use, so nothing was timed.\n", flush=True
    )
    if sys.platform == "linux" and importlib.util.find_spec("cupy"):
        subprocess.run(
            [sys.executable, "-m", "benchmarks.gpu_counts", *names], cwd=ROOT, check=True
        )
    else:
        print("Counting what a step would ask of one needs CuPy on Linux.")


if __name__ == "__main__":
    main()
