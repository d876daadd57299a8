"""Running a pass just to look at it."""

from __future__ import annotations

from adept.autograd.dry_run import dry_run, streams_behind
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log
from adept.capturing.logs.recorder import PassWriter
from adept.graph.backward import BackwardPass
from adept.graph.state import unobserved


def look_at(backward: BackwardPass) -> LoggedPass:
    """Run a pass that `is_dry_run`, and leave tensors and random streams as they were."""
    writer = PassWriter(Log(), backward)
    backward.listeners.append(writer)
    code = backward.users_code()
    try:
        with unobserved(), dry_run(streams_behind(code) if code else ()):
            backward.run()
    except Exception:
        if writer.record.failure is None:  # otherwise it is in the record, to be shown
            raise
    return writer.record
