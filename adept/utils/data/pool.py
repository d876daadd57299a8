"""A loader's worker processes: starting them, talking to them, and leaving none behind.

A worker is a new interpreter, not a fork, which would inherit a CUDA context that it cannot use,
the recorders, and locks held by a notebook's threads. Nor is it started by `multiprocessing`,
which would run the user's script again and leave a tracker process.
"""

from __future__ import annotations

import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from adept import cuda
from adept.backend.dtypes import get_default_dtype
from adept.backend.shared_memory import Segment, sweep
from adept.utils.data.fetch import Fetcher
from adept.utils.data.transport import Inbox, Setup, pack_task
from adept.utils.data.worker import GRACE

# Ctrl+C reaches the whole process group. It is for the loader to act on, so workers ignore it.
_PROGRAM = """\
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
descriptor, sys.path[:] = int(sys.argv[1]), sys.argv[2:]
del sys.argv[1:]
from adept.utils.data.worker import main
main(descriptor)
"""
_ROOT = os.path.abspath(os.path.join(__file__, *[os.pardir] * 4))  # where this adept is
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
_HEARTBEAT = 0.2  # seconds between looks at whether the workers live


class _Child:
    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox
        self.owed = 0  # answers
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)  # whatever socket.setdefaulttimeout() says
            theirs.setblocking(True)
            paths = map(str, [*sys.path, _ROOT])
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-P", "-c", _PROGRAM, str(theirs.fileno()), *paths],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**_ONE_THREAD, **os.environ},
            )
            self.connection = Connection(ours.detach())

    def hang_up(self) -> None:
        # Closing would not do: a process forked from ours has the socket too.
        with socket.socket(fileno=os.dup(self.connection.fileno())) as ours, suppress(OSError):
            ours.shutdown(socket.SHUT_RDWR)


def _stop(children: Sequence[_Child], segments: list[Segment], owner: int) -> None:
    if os.getpid() != owner:
        return
    try:
        for child in children:
            child.hang_up()
        deadline = time.monotonic() + GRACE
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
    finally:  # also if a second interrupt cuts the wait short
        for child in children:
            child.process.kill()
        for child in children:
            child.process.wait()
            child.connection.close()
            child.inbox.close()
        segments.clear()  # held until now, so that the workers could open them
        if any(child.process.returncode for child in children):
            sweep()


class Pool:
    """The workers stop when it is closed or dropped, or when this process ends."""

    def __init__(
        self,
        fetcher: Fetcher,
        size: int,
        depth: int,
        init: Callable[[int], object] | None,
        seed: int,
        timeout: float,
    ) -> None:
        self.size, self.depth, self.timeout, self.epoch = size, depth, timeout, 0
        try:
            setup = Setup((fetcher, init))
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise TypeError(
                f"The dataset, collate_fn or worker_init_fn cannot be sent to a worker: {error}. "
                "Open files and locks on first use rather than in __init__, or set num_workers=0."
            ) from error
        self._children: list[_Child] = []
        self.close = weakref.finalize(self, _stop, self._children, setup.segments, os.getpid())
        with self.closing_on_error():
            # Blocked here, an interrupt cannot hit a worker before it has come to ignore it.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                for worker in range(size):
                    self._children.append(_Child(Inbox(worker, depth, setup.classes)))
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            gpus = cuda.device_count() if cuda.is_simulated() else 0
            settings = size, depth, seed, get_default_dtype(), gpus
            for worker in range(size):
                self._send(worker, pickle.dumps((worker, *settings)))
                self._send(worker, setup.message)

    @property
    def is_open(self) -> bool:
        return self.close.alive

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """An interrupt or a failure may leave a message half read, so nothing can follow it."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def begin_epoch(self, seed: int) -> int:
        """Drop what an unfinished epoch had asked for. Returns the new epoch's number."""
        for worker, child in enumerate(self._children):
            while child.owed:
                self._receive(worker)
            self._send(worker, pickle.dumps(("epoch", seed, None)))
        self.epoch += 1
        return self.epoch

    def ask(self, worker: int, seed: int, indices: Any) -> None:
        self._children[worker].owed += 1
        self._send(worker, pack_task(("batch", seed, indices)))

    def answer(self, worker: int) -> tuple[str, Any]:
        """The worker's next answer: "batch" or "error" with its content, or "end"."""
        if not self.is_open:
            raise RuntimeError("This loop's workers have stopped. Start a new one over the loader.")
        outcome, content = self._children[worker].inbox.unpack(self._receive(worker))
        if outcome == "fatal":
            raise content
        return outcome, content

    def _send(self, worker: int, message: bytes) -> None:
        try:
            self._children[worker].connection.send_bytes(message)
        except ConnectionError:
            raise self._death(worker) from None

    def _receive(self, worker: int) -> bytes:
        child, start = self._children[worker], time.monotonic()
        while not child.connection.poll(min(_HEARTBEAT, self.timeout or _HEARTBEAT)):
            for other, each in enumerate(self._children):
                if each.process.poll() is not None:
                    raise self._death(other)
            if self.timeout and time.monotonic() - start >= self.timeout:
                raise RuntimeError(
                    f"The loader timed out after {self.timeout} seconds of waiting for worker "
                    f"{worker}. Raise timeout, or look for what holds up the dataset."
                )
        try:
            message = child.connection.recv_bytes()
        except (EOFError, OSError):
            raise self._death(worker) from None
        child.owed -= 1
        return message

    def _death(self, worker: int) -> RuntimeError:
        self.close()
        process = self._children[worker].process
        code = process.returncode
        how = f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
        hint = " The system may have run out of memory." if code == -signal.SIGKILL else ""
        return RuntimeError(
            f"Loader worker {worker} (pid {process.pid}) died unexpectedly ({how}).{hint} "
            "With num_workers=0 the dataset runs in this process, where it is easier to debug."
        )
