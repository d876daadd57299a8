"""Put the probes and the op table through the simulated GPU, then through CuPy with no GPU.

    python -m tests.devices.dry_run [--compile] [--dtypes float32 float64] > report.json

No kernel runs, so CuPy's values are zeros. So that code which looks at values takes the same path
both times, each download, `nonzero` and solver is called, and then given the simulation's answer.
"""

import argparse
import contextlib
import functools
import json
import sys
import traceback
import warnings
from unittest import mock

import numpy as np

import adept
from adept.backend.devices import resolve_device
from tests.devices import cupy_checks, probes
from tests.ops.table import Spy, gradients, load_rows, weighted_sum
from tests.support import cupy_dry_run

DEVICE = "cuda:1"  # not the current one, so that an array made on the wrong device shows


def run_row(row, dtype, syncs):
    """Every op of a row and of its first two derivatives, with its results' shapes and dtypes."""
    tensors, spy, before = row.tensors(adept, row.arrays(dtype), DEVICE), Spy(), syncs()
    try:
        with spy.watching():
            level = row.run(adept, tensors)
            for order in range(2):
                total = weighted_sum(adept, level, order)
                level = gradients(adept, total, tensors, create_graph=True)
        # A pass that nobody follows runs other kernels: the fused ones.
        gradients(adept, weighted_sum(adept, row.run(adept, tensors), 0), tensors)
    except Exception:
        return {"error": traceback.format_exc(limit=-4)}
    ops = [
        f"{type(call.op).__name__}: {value.array_dtype}{list(value.shape)} on {value.device}"
        for call, _ in spy.seen
        for value in call.outputs
    ]
    return {"ops": ops, "waits": syncs() - before}


@contextlib.contextmanager
def intercepting(intercept):
    """On DEVICE, call `intercept(name, function, *args)` for whatever depends on values."""
    backend = resolve_device(DEVICE)._backend
    places = [(backend, "download")]
    places += [(backend.xp, name) for name in ("nonzero", "inv", "solve", "cholesky")]
    with contextlib.ExitStack() as stack:
        for owner, name in places:
            intercepted = functools.partial(intercept, name, getattr(owner, name))
            stack.enter_context(mock.patch.object(owner, name, intercepted))
        stack.enter_context(mock.patch.object(backend.xp, "to_host", backend.download))
        yield


def simulate(cases):
    def syncs():
        return sum(adept.cuda.traffic(index).syncs for index in range(2))

    def note_answer(name, function, *args):
        try:
            result = function(*args)
        except np.linalg.LinAlgError as error:
            answers[case].append(np.linalg.LinAlgError(str(error)))  # without its frames
            raise
        if name == "nonzero":
            answers[case].append([indices._data for indices in result])
        else:
            answers[case].append(result if name == "download" else None)
        return result

    answers, rows = {case: [] for case in cases}, {}
    with intercepting(note_answer):
        for case in cases:
            rows[case] = run_row(*cases[case], syncs)
    return {"probes": run_probes(syncs), "rows": rows}, answers


def replay(cases, answers):
    import cupy

    def syncs():
        return cupy_dry_run.calls["device_to_host"]

    def give_answer(name, function, *args):
        result, answer = function(*args), answers[case].pop(0)
        if isinstance(answer, Exception):
            raise answer
        if name == "nonzero":
            return tuple(map(cupy.asarray, answer))
        return answer if name == "download" else result

    rows = {}
    with (
        intercepting(give_answer),
        # CuPy only warns when a kernel reaches over to another device's memory.
        warnings.catch_warnings(action="error", category=cupy._util.PerformanceWarning),
    ):
        for case in cases:
            rows[case] = run_row(*cases[case], syncs)
    return {"probes": run_probes(syncs), "rows": rows}


def run_probes(syncs):
    return {p: probes.run_probe(p, syncs) for p in probes.ALIKE + probes.REFUSED + probes.TRAPS}


def run_check(check):
    try:
        check()
    except BaseException:  # pytest's failures are not Exceptions
        return traceback.format_exc()
    return None


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--compile", action="store_true", help="compile each kernel")
    parser.add_argument("--dtypes", nargs="+", default=["float32"], help="of the rows' samples")
    options = parser.parse_args()
    cupy_dry_run.install(compile_kernels=options.compile)
    import cupy

    cases = {f"{row.name}-{t}": (row, t) for row in load_rows() for t in options.dtypes}
    report = {}
    with adept.cuda.simulate(2):
        report["simulated"], answers = simulate(cases)
    with adept.cuda.simulate(0):
        with cupy.cuda.using_allocator(None):  # fresh memory reads as zeros; the pool's may not
            report["cupy"] = replay(cases, answers)
        report["checks"] = {check.__name__: run_check(check) for check in cupy_checks.CHECKS}
    json.dump(report, sys.stdout)


if __name__ == "__main__":
    main()
