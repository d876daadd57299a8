"""Which function mode sees a watched loop's calls: a recording's, a tape, or none."""

from __future__ import annotations

import warnings
from typing import Any

from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.runs.recordings import Recordings
from adept.graph.sites import Site
from adept.pytorch import private, recording
from adept.pytorch.loops.tape import Tape
from adept.pytorch.session import active_session, put_back, take_off
from adept.records.iterations import Recording


class Observer:
    def __init__(self, recordings: Recordings) -> None:
        self._recordings = recordings
        self.tape, self.is_taping = Tape(), False
        self.log: BoundedLog | None = None  # while it records

    def record(self, log: BoundedLog | None) -> None:
        """Start, stop, or go on with another log."""
        before = self.log
        if before is not log and log is not None:
            self.pause_tape()
            self.tape.clear()
            is_new = active_session() is None and before is None
            recording.start(log)
            if is_new and (session := active_session()) is not None:
                take_off(session)
                _put_under(session)
        if before is not log and before is not None:
            recording.stop(before)
            with private.without_modes():
                recording.settle(before)
        self.log = log

    def resume_tape(self) -> None:
        if not self.is_taping and self.log is None:
            self.is_taping = True
            _put_under(self.tape)

    def pause_tape(self) -> None:
        if self.is_taping:
            self.is_taping = take_off(self.tape) is None  # PyTorch has it, and will put it back

    def run_again(self, loss: Any = None, site: Site | None = None) -> Recording | None:
        """Record what is on the tape, and then backward from `loss`, if that is given."""
        self._recordings.restart()
        try:
            with warnings.catch_warnings(action="ignore"):  # the program has had these
                backward = self.tape.run_again(log := self._recordings.draft.log(), loss, site)
        except (RuntimeError, LookupError, ValueError, TypeError):  # it leant on something untaped
            return None
        if backward is None:
            return None
        recording.settle(log)
        return self._recordings.cut(backward)


def _put_under(mode: Any) -> None:
    """The program's own modes leave from the top, but a default device leaves from the bottom."""
    if not private.count_modes():
        private.push_mode(mode)
    else:
        put_back(mode, int(private.has_default_device()))
