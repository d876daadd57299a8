"""Running a pass just to look at it."""

from __future__ import annotations

from adept.autograd.dry_run import dry_run, streams_behind
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log
from adept.capturing.logs.priors import priors_of
from adept.capturing.logs.recorder import PassWriter
from adept.graph.backward import BackwardPass
from adept.graph.state import unobserved
from adept.graph.values import Identity


def look_at(backward: BackwardPass) -> LoggedPass:
    """Run a pass that `is_dry_run`, and leave tensors and random streams as they were."""
    code = backward.users_code()
    with unobserved(), dry_run(streams_behind(code) if code else ()):
        backward.open()
        writer = PassWriter(Log(), backward)
        backward.listeners.append(writer)
        try:
            backward.run()
        except Exception:
            if writer.record.failure is None:  # otherwise it is in the record, to be shown
                raise
    leaves = (key.tensor() for key in backward.results if isinstance(key, Identity))
    writer.record.priors = priors_of((leaf, None) for leaf in leaves if leaf is not None)
    return writer.record
