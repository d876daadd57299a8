"""The recorder behind `detect_anomaly`."""

from __future__ import annotations

from collections.abc import Callable

from adept.capturing.freezing import Excerpt
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.log import Log
from adept.capturing.logs.recorder import LogRecorder, PassWriter
from adept.capturing.naming.variables import live_variables
from adept.graph.anomaly import Checker
from adept.graph.backward import BackwardPass
from adept.graph.node import Call
from adept.graph.recorder import PassListener
from adept.graph.state import local
from adept.records.passes import Pass

_MOST_BYTES, _MOST_OPS = 256 * 2**20, 100_000
_ADVICE = "Compute it inside `with adept.record():`, which keeps everything."


class CheckingRecorder(LogRecorder, Checker):
    """Keeps the recent forward values, and has each pass checked before it writes `.grad`."""

    def __init__(self, check: Callable[[Pass], None]) -> None:
        super().__init__(BoundedLog(_MOST_BYTES, _MOST_OPS, _ADVICE))
        self._check = check

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        return _CheckedWriter(backward, self._check) if self in local.state.recorders else None

    def close(self) -> None:
        self.log.close()


class _CheckedWriter(PassWriter):
    def __init__(self, backward: BackwardPass, check: Callable[[Pass], None]) -> None:
        super().__init__(Log(), backward)  # a log of its own, from which no step falls out
        self._check = check

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        super().on_end(failed_at, error)
        if error is None:
            logs = [each.log for each in local.state.recorders if isinstance(each, LogRecorder)]
            self._check(Excerpt(self.record, logs, live_variables()).freeze())
