"""Putting off the part of recording that can wait, in a quick loop that nobody looks at.

A call's values are held as it runs, and a pass's gradients as they come. To work out from the nodes
what went where takes longer than a small model's step. But nodes do not change, so that can be
done later, or never for a turn of the loop that nothing leads back to.
"""

from __future__ import annotations

import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.graph.values import Value

if TYPE_CHECKING:
    from adept.pytorch.sketches import Sketch

_PATIENCE = 4  # passes that are logged at once; after each catching up, four times as many
_SPARE_PASSES = 2  # that are let go of together; with more, their memory would leave the cache
_MOST_KEPT = 4  # passes, as in a loop that has so many losses
_MOST_JOBS = 4096
_LARGEST_CALL = 1 << 20  # bytes; beyond that, logging is a small part of its time


class Job(NamedTuple):
    """Logging one call, or one backward pass, which has no outputs."""

    work: Callable[[], None]
    inputs: Sequence[Any]
    outputs: Sequence[Value]
    nbytes: int


class Backlog:
    """Whatever reads a log or a node's tag calls `catch_up` first."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._jobs: deque[Job | Sketch] = deque()
        self._lock, self._is_busy = threading.RLock(), False
        self._nbytes = self._passes = 0
        self.patience, self._kept = _PATIENCE, 1
        self.sketches: dict[int, Sketch] = {}  # by the id of the result, which may have died

    def offer_call(self, job: Job | Sketch, room: int) -> None:
        """Of the `room` bytes that the log has, a small part may be waiting here."""
        with self._lock:
            self._jobs.append(job)
            self._nbytes += job.nbytes
            if not isinstance(job, Job):
                self.sketches[id(job.tensor())] = job
            is_too_much = job.nbytes > _LARGEST_CALL or len(self._jobs) > _MOST_JOBS
            if is_too_much or 8 * self._nbytes > room:
                self.catch_up()

    def offer_pass(self, job: Job, room: int) -> None:
        with self._lock:
            self._jobs.append(job)
            self._nbytes += job.nbytes
            self._passes += 1
            if self._passes >= self._kept + _SPARE_PASSES or 32 * self._nbytes > room:
                self._let_go()

    def catch_up(self) -> None:
        with self._lock:
            if self._jobs and not self._is_busy:
                with _ctrl_c_put_off():
                    self.patience, self._nbytes, self._passes = 4 * _PATIENCE, 0, 0
                    self._work_through(self._jobs)
                    self.sketches.clear()

    def give_twin(self, tensor: Any) -> None:
        """If it is a sketch's result."""
        sketch = self.sketches.get(id(tensor))
        if sketch is not None and sketch.tensor() is tensor:
            with self._lock:
                sketch.observe()

    def start_over(self) -> None:
        self.catch_up()
        self.patience, self._kept = _PATIENCE, 1

    def _work_through(self, jobs: deque[Job | Sketch]) -> None:
        try:
            self._is_busy = True
            while jobs:
                jobs.popleft().work()
        finally:
            self._is_busy = False

    def _let_go(self) -> None:
        """Drop the earlier turns, but for the calls behind a tensor that is alive or was used."""
        jobs = list(self._jobs)
        ends = [at for at, job in enumerate(jobs) if type(job) is Job and not job.outputs]
        start = ends[-self._kept - 1] + 1 if len(ends) > self._kept else 0
        while _is_outside_graph(jobs[start]):  # as a metric is, which belongs to the turn before
            start += 1
        recent, kept = deque(jobs[start:]), deque["Job | Sketch"]()
        needed = {each for job in recent for each in job.inputs}
        for job in reversed(jobs[:start]):
            if _is_needed(job, needed):
                if not _is_outside_graph(job):
                    return self._keep_more()  # its pass may be asked about too
                kept.appendleft(job)
                needed.update(job.inputs)
        with _ctrl_c_put_off() if kept else nullcontext():
            self._jobs, self._passes = recent, min(len(ends), self._kept)
            self._nbytes = sum([job.nbytes for job in recent])
            self.sketches = {key: x for key, x in self.sketches.items() if x.tensor() is not None}
            self._work_through(kept)

    def _keep_more(self) -> None:
        if self._kept < _MOST_KEPT:
            self._kept += 1
        else:
            self.catch_up()


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """These calls have run, so one that is left half logged would leave a hole in its pass."""
    handler, caught = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught.pop())


def _is_outside_graph(job: Job | Sketch) -> bool:
    outputs = job.outputs if isinstance(job, Job) else ()
    return bool(outputs) and not any(value.requires_grad for value in outputs)


def _is_needed(job: Job | Sketch, needed: set[Any]) -> bool:
    if isinstance(job, Job):
        return any(value in needed or _is_alive(value) for value in job.outputs)
    return job in needed or job.tensor() is not None or bool(job.seen and job.seen[0] in needed)


def _is_alive(value: Value) -> bool:
    return value.identity is not None and value.identity.tensor() is not None


backlog = Backlog()
os.register_at_fork(after_in_child=backlog.clear)
