"""Starting and stopping the recording of PyTorch on a thread."""

from __future__ import annotations

import contextlib
import math
import numbers
import sys
import threading
import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.log import Log
from adept.pytorch import patches, private
from adept.pytorch.backlog import backlog
from adept.pytorch.framework import PYTORCH
from adept.pytorch.memory import settle_all, writes
from adept.pytorch.nodes import stamp_of
from adept.pytorch.session import Session, active_session, take_off, this_thread
from adept.pytorch.twins import live_tensors, twin_of

_ADVICE = "To keep more, raise `max_mib` or `max_ops` in `adept.pytorch.record`."


class _Thread(threading.local):
    session: Session | None = None


_thread = _Thread()


def _room(logs: tuple[Log, ...]) -> int:
    return max((getattr(log, "max_bytes", sys.maxsize) for log in logs), default=0)


def start(log: Log) -> None:
    """From now on, this thread's calls of PyTorch and its backward passes go to `log` too."""
    private.check_version()
    backlog.start_over()
    log.catch_up = backlog.catch_up
    session = _thread.session
    if session is None:
        session = _thread.session = Session(PYTORCH)
        patches.install()
        writes.forget()
        private.push_mode(session)
    session.logs += (log,)
    session.room = _room(session.logs)


def stop(log: Log) -> None:
    session = _thread.session
    if session is None or log not in session.logs:
        return
    backlog.catch_up()
    log.catch_up = None
    session.logs = tuple(each for each in session.logs if each is not log)
    if not session.logs:
        _thread.session = None
        patches.end_update()
        take_off(session)
        patches.uninstall()
        writes.forget()


def repair() -> None:
    """Between cells. Ctrl-C can land just as PyTorch takes the mode off or puts it back."""
    session = _thread.session
    if session is not None:
        patches.end_update()
        if session.listener is not None:
            session.listener.unhook()
        session.listener, session.in_backward, this_thread.waiting = None, False, None
        session.regions, session.replays, session.room = [], [], _room(session.logs)
        modes = [private.mode_at(at) for at in range(private.count_modes())]
        if modes.count(session) != 1:
            take_off(session)
            private.push_mode(session)
            writes.forget()


def settle(log: BoundedLog) -> None:
    """Once it has stopped, nothing protects what its passes hold from the program's next update."""
    if log.passes and _thread.session is None:
        settle_all(log.max_bytes)
    log.trim()


@contextlib.contextmanager
def record(*, max_mib: float = 256, max_ops: int = 100_000) -> Iterator[None]:
    """Record PyTorch's calls on this thread, so that adept's functions take its tensors.

    Backward may run inside the block, or from its loss afterwards. The recording lives as long as
    the block's tensors do, and keeps `max_mib` MiB of arrays and `max_ops` calls at most.
    """
    for name, limit in {"max_mib": max_mib, "max_ops": max_ops}.items():
        if isinstance(limit, bool) or not isinstance(limit, numbers.Real) or not limit >= 0:
            raise ValueError(f"{name} is a number, 0 or more, not {limit!r}.")
    limits = (int(min(sys.maxsize, each)) for each in (max_mib * 2**20, max_ops))
    log = BoundedLog(next(limits), next(limits), _ADVICE)
    start(log)
    session = _thread.session
    assert session is not None
    try:
        yield
    finally:
        stop(log)
        session.guard(_leave, log)


def _leave(log: BoundedLog) -> None:
    settle(log)
    thread = threading.get_ident()
    for tensor in live_tensors():
        twin = twin_of(tensor)
        is_own = log in twin.logs and twin.value is not None and math.prod(twin.value.shape) == 1
        if is_own and twin.stamp == stamp_of(tensor) and tensor.grad_fn is not None:
            tensor.grad_fn.register_prehook(partial(_listen_late, log, thread))


def _listen_late(log: BoundedLog, thread: int, came: Any) -> None:
    """Backward has reached a loss from a `record` block that has ended."""
    running = active_session()
    if running is not None and (log in running.logs or running.journal is not None):
        return
    session = Session(PYTORCH)
    session.logs, session.room = (log,), log.max_bytes
    session.guard(_join_pass, session, thread, came, running is not None)


def _join_pass(session: Session, thread: int, came: Any, is_recording: bool) -> None:
    # A GPU's nodes run on another thread than the one that waits for them.
    frame: Any = sys._current_frames().get(thread)
    while frame is not None and frame.f_code is not private.BACKWARD_CODE:
        frame = frame.f_back
    if frame is None or is_recording:
        return
    roots, args, kwargs = (frame.f_locals[name] for name in ("t_outputs", "args", "kwargs"))
    if len(roots) != 1 or getattr(roots[0], "grad_fn", None) is not private.running_node():
        return
    session.listen(roots, args[0], not args[3], args[1], kwargs["accumulate_grad"])
    session.in_backward = True
    patches.install()

    def finish() -> None:
        cleanup.detach()
        _end_late(session, None)

    # After an error autograd drops the callback without calling it.
    cleanup = weakref.finalize(finish, _end_late, session, RuntimeError("backward failed"))
    private.after_this_pass(finish)


def _end_late(session: Session, error: Exception | None) -> None:
    session.end_backward(error)
    patches.uninstall()
    session.guard(settle_all, session.room)
    writes.forget()
