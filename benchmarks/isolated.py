"""The engine benchmark's measurements that need a fresh process. Each prints its answer as JSON."""

import contextlib
import gc
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests.support import workloads

STATUS = Path("/proc/self/status")


def measure(function, *args, **environment):
    """What `function(*args)` returns in a process of its own."""
    command = [sys.executable, "-m", "benchmarks.isolated", function.__name__, json.dumps(args)]
    root, env = Path(__file__).parent.parent, os.environ | environment
    return json.loads(subprocess.check_output(command, cwd=root, env=env))


def _mebibytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", STATUS.read_text())[1]) / 1024


def notebook_recording():
    """The extension's log, with its default limits, and a function whose block records to it."""
    from adept.capturing.logs.bounded import BoundedLog
    from adept.capturing.logs.recorder import LogRecorder
    from adept.graph.state import changed_state

    log = BoundedLog(256 * 2**20, 100_000, "full")
    recorder = LogRecorder(log)
    return log, lambda: changed_state(recorders=(recorder,))


def peak_memory(framework, name):
    """MiB by which a workload's model, optimizer and first three steps raise resident memory."""
    T, workload = importlib.import_module(framework), getattr(workloads, name)
    with threadpool_limits(1):
        workload(T, 2)[0]()  # at a tiny size, to load all the code that it needs
        gc.collect()
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _mebibytes("VmRSS")
        step, _ = workload(T)
        for _ in range(3):
            step()
    return _mebibytes("VmHWM") - before


def memory_over_time(recording, marks):
    """Resident MiB after these numbers of steps of `small_mlp`, with the collector off."""
    import adept

    step, _ = workloads.small_mlp(adept)
    gc.disable()
    readings = []
    with threadpool_limits(1), notebook_recording()[1]() if recording else contextlib.nullcontext():
        for done in range(1, marks[-1] + 1):
            step()
            if done in marks:
                readings.append(_mebibytes("VmRSS"))
    return readings


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
