"""What `adept.viz.watch` adds to the CPU time of a training loop.

Run `python -m benchmarks.watch [workload ...]`. A plain and a watched run take short turns, so
that other load falls on both alike. "notebook" includes making the widget, drawing and the still
picture, but not a real kernel's sockets.
"""

import argparse
import contextlib
import os
import statistics
import time
from types import SimpleNamespace
from unittest import mock

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and that is CPU time

import adept
from adept.graph.state import changed_state
from tests.support import workloads

TURN = 20  # iterations


@contextlib.contextmanager
def as_in_a_notebook(model):
    with (
        mock.patch("IPython.get_ipython", return_value=mock.Mock(parent_header=None)),
        mock.patch("adept.viz.notebook.stills.display"),
        mock.patch("adept.viz.live.widget.display"),
        adept.viz.watch(model) as watch,
    ):
        yield
    watch.close()


def cpu_time(step):
    started = time.process_time()
    for _ in range(TURN):
        step()
    return time.process_time() - started


def compare(workload, watching, iterations):
    """The CPU time of a plain run, and of a watched one with its start and end."""
    step, model = workload(adept)  # one model, as the place of its arrays in memory moves the time
    plain, started = 0.0, time.process_time()
    # The charts are redrawn by the clock. Give them the one that the run would have if alone.
    clock = SimpleNamespace(
        monotonic=lambda: time.process_time() - plain, thread_time=time.thread_time
    )
    with mock.patch("adept.viz.live.watch.time", clock), watching(model):
        for _ in range(iterations // TURN):
            cpu_time(step)
            with changed_state(recorders=(), loops=()):
                plain += cpu_time(step)
    return plain, time.process_time() - started - plain


def compare_pytorch(workload, iterations):
    """Its hooks are global, so here whole runs take turns."""
    import torch

    torch.set_num_threads(1)
    step, _ = workload(torch)
    plain = sum(cpu_time(step) for _ in range(iterations // TURN // 2))
    started = time.process_time()
    with adept.viz.watch():
        for _ in range(iterations):
            step()
    watched = time.process_time() - started
    return plain + sum(cpu_time(step) for _ in range(iterations // TURN // 2)), watched


def report(title, rounds, iterations):
    each = statistics.median(plain for plain, _ in rounds) / iterations
    added = sorted(watched / plain - 1 for plain, watched in rounds)
    print(
        f"{title}: {statistics.median(added):+.1%} on {each * 1e3:.2f} ms an iteration "
        f"(from {added[0]:+.1%} to {added[-1]:+.1%})"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["mlp"])
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--pytorch", action="store_true", help="watch PyTorch in place of adept")
    options = parser.parse_args()
    count, rounds = options.iterations, range(options.rounds)
    for name in options.workloads:
        workload = getattr(workloads, name)
        if options.pytorch:
            compare_pytorch(workload, 2 * TURN)  # imports
            report(f"{name}, PyTorch", [compare_pytorch(workload, count) for _ in rounds], count)
            continue
        compare(workload, as_in_a_notebook, TURN)
        for way, watching in (("script", adept.viz.watch), ("notebook", as_in_a_notebook)):
            report(f"{name}, {way}", [compare(workload, watching, count) for _ in rounds], count)


if __name__ == "__main__":
    main()
