"""`record` and `scope`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from adept.graph.recorder import Recorder
from adept.graph.scopes import Scope
from adept.graph.state import changed_state, local
from adept.tracing.log import Log, LogRecorder


class Trace:
    """The ops that ran inside `adept.record()`, with their values, and the backward passes."""

    def __init__(self) -> None:
        self._log = Log()

    def __len__(self) -> int:
        return len(self._log.ops)


def start_recording(recorder: Recorder) -> None:
    local.state.recorders += (recorder,)


def stop_recording(recorder: Recorder) -> None:
    local.state.recorders = tuple(each for each in local.state.recorders if each is not recorder)


@contextmanager
def record() -> Iterator[Trace]:
    """Record the ops that this thread runs in the block, so that the viewer has every value.

    A tensor computed inside keeps the trace alive, and a later backward from it is recorded too.
    In a notebook, `%load_ext adept` does this for you.
    """
    trace = Trace()
    recorder = LogRecorder(trace._log, trace)
    start_recording(recorder)
    try:
        yield trace
    finally:
        stop_recording(recorder)


@contextmanager
def scope(name: str) -> Iterator[None]:
    """Group the ops in the block under a name. Nested names join with "/"."""
    if not isinstance(name, str):
        raise TypeError(f"A scope's name is a string, not {type(name).__name__}.")
    with changed_state(scope=Scope(local.state.scope, name)):
        yield
