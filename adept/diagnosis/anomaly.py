"""The recorder behind `detect_anomaly`."""

from __future__ import annotations

from adept.diagnosis.case import Case
from adept.diagnosis.non_finite import find_non_finite
from adept.graph.backward import BackwardPass
from adept.graph.node import Call
from adept.graph.recorder import PassListener
from adept.graph.state import local, unobserved
from adept.tracing.looking.snapshot import Snapshot
from adept.tracing.naming.variables import live_variables
from adept.tracing.recording.bounded import BoundedLog
from adept.tracing.recording.log import Log
from adept.tracing.recording.recorder import LogRecorder, PassWriter

_MOST_BYTES, _MOST_OPS = 256 * 2**20, 100_000
_ADVICE = "Compute it inside `with adept.record():`, which keeps everything."


class AnomalyRecorder(LogRecorder):
    """Keeps the recent forward values, and checks each backward pass before it writes `.grad`."""

    def __init__(self) -> None:
        super().__init__(BoundedLog(_MOST_BYTES, _MOST_OPS, _ADVICE))

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        return _Check(backward) if self in local.state.recorders else None


class _Check(PassWriter):
    def __init__(self, backward: BackwardPass) -> None:
        super().__init__(Log(), backward)  # a log of its own, from which no step falls out

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        super().on_end(failed_at, error)
        if error is not None:
            return
        logs = [each.log for each in local.state.recorders if isinstance(each, LogRecorder)]
        with unobserved():
            reports = find_non_finite(Case(Snapshot(self.record, logs, live_variables())))
        if reports:
            raise RuntimeError(str(reports[0].finding))
