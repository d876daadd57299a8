"""Timing each step in a process of its own, which has loaded what a notebook's kernel has.

In one process the libraries would share a heap, and each would pay for the collector's scans of
the other's modules.
"""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import isolated, rivals
from benchmarks.timing import in_turn, timer
from tests.support import workloads

NOTEBOOK_MODULES = ("IPython", "ipykernel.kernelapp", "ipywidgets", "anywidget", "jedi")
SPIN_SECONDS = 0.05  # for which a library's idle threads still keep their cores busy


def training(library, workload, *size):
    return getattr(workloads, workload)(importlib.import_module(library), *size)[0]


def _inside(block, step):
    def action():
        with block():
            return step()

    return action


def in_record(workload):
    import adept

    return _inside(adept.record, training("adept", workload))


def under_the_extension(workload):
    """With its recording full, so that each op also pushes an old one out."""
    log, block = isolated.notebook_recording()
    action = _inside(block, training("adept", workload))
    while log.overflow_advice is None:
        action()
    return action


def rival(name):
    return rivals.RIVALS[name][1]()


def mlp_by_hand():
    import adept

    step, model = workloads.mlp(adept)
    weights = [parameter.numpy().copy() for parameter in model.parameters()]
    return rivals.mlp_by_hand(weights, step.inputs.numpy(), step.targets.numpy())


def product(library):
    a, b = np.random.default_rng(0).standard_normal((2, 512, 512)).astype("f")
    a, b = map(importlib.import_module(library).asarray, (a, b))
    return lambda: float((a @ b)[0, 0])


class Worker:
    """A timer of the step that `build(*args)` makes, in another process."""

    def __init__(self, threads, build, *args):
        self.threads = threads
        names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__, json.dumps([threads, build.__name__, *args])],
            cwd=Path(__file__).parent.parent,
            env=os.environ | dict.fromkeys(names, str(threads)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def answer(self):
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"The process that times {self.process.args[-1]} has failed.")
        return float(line)

    def __call__(self, calls):
        if self.threads > 1:
            time.sleep(SPIN_SECONDS)
        print(calls, file=self.process.stdin, flush=True)
        return self.answer()


def timed_apart(steps, rounds, threads=1, same_loss=True):
    """`in_turn`, for steps that are each given as a function of this file and its arguments."""
    with contextlib.ExitStack() as stack:
        workers = [Worker(threads, *step) for step in steps]
        for worker in workers:
            stack.enter_context(worker.process)  # it ends when its input is closed
        losses = [worker.answer() for worker in workers]
        if same_loss:
            np.testing.assert_allclose(losses, losses[0], rtol=1e-4)
        return in_turn(workers, rounds)


def _serve(threads, build, *args):
    for module in NOTEBOOK_MODULES:
        importlib.import_module(module)
    step = globals()[build](*args)
    print(step(), flush=True)
    # CPU time leaves out other programs, but would add up the time of several threads.
    seconds = timer(step, time.process_time if threads == 1 else time.perf_counter)
    for calls in sys.stdin:
        print(seconds(int(calls)), flush=True)


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
