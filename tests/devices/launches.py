"""Counting the kernels that CuPy launches. For the dry run's process only."""

from tests.support import cupy_dry_run


def launches_and_syncs(action):
    launches, calls = cupy_dry_run.launches, cupy_dry_run.calls
    before = len(launches()), calls["device_to_host"]
    action()
    return len(launches()) - before[0], calls["device_to_host"] - before[1]
