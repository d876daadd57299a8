"""A loader's worker processes: talking to them, and leaving none behind."""

from __future__ import annotations

import os
import pickle
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import util
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from adept.backend import segment_files, shared_memory
from adept.utils.data.fetch import Fetcher
from adept.utils.data.launch import Forked, Spawned, context_of
from adept.utils.data.seeding import Seeds
from adept.utils.data.transport import Inbox, new_slot, pack_task
from adept.utils.data.worker import GRACE, Modes, Settings, main

if TYPE_CHECKING:
    from adept.utils.data.dataloader import DataLoader

_HEARTBEAT = 0.2  # seconds between looks at whether the workers live
_STARTING = util.ForkAwareThreadLock()  # starting changes the whole process's settings for a while


@dataclass
class _Child:
    process: BaseProcess
    connection: Connection
    slots: Sequence[Connection]
    inbox: Inbox
    owed: int = 0  # answers


def _stop(children: Sequence[_Child]) -> None:
    try:
        for child in children:
            child.connection.close()
        deadline = time.monotonic() + GRACE
        for child in children:
            child.process.join(max(0, deadline - time.monotonic()))
    finally:  # also if a second interrupt cuts the wait short
        for child in children:
            child.process.kill()
        for child in children:
            child.process.join()
            for slot in child.slots:
                slot.close()
        if any(child.process.exitcode for child in children):
            segment_files.sweep(shared_memory.DIRECTORY)


class Pool:
    """The workers stop when it is closed or dropped, or when this process ends."""

    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher, seeds: Seeds) -> None:
        self.size, self.depth = loader.num_workers, loader.prefetch_factor or 2
        self.timeout, self.epoch, self._owner = loader.timeout, 0, os.getpid()
        self._children: list[_Child] = []
        # With a priority, this runs at exit before `multiprocessing` waits for its processes.
        self.close = util.Finalize(self, _stop, (self._children,), exitpriority=0)
        context = context_of(loader.multiprocessing_context)
        content = fetcher, loader.worker_init_fn
        cargo = Forked(content) if context.get_start_method() == "fork" else Spawned(content)
        with self.closing_on_error(), _STARTING, cargo.starting():
            for worker in range(self.size):
                settings = Settings(worker, self.size, seeds, Modes.current())
                slots = [new_slot() for _ in range(self.depth)]
                ours, theirs = context.Pipe()
                # The worker stops when our end closes, so no fork may keep a copy of that.
                util.register_after_fork(ours, type(ours).close)
                process = context.Process(target=main, args=(theirs, slots, settings, cargo))
                with theirs:
                    process.start()
                    inbox = Inbox(worker, slots, cargo.classes)
                    self._children.append(_Child(process, ours, slots, inbox))
                for slot in slots:
                    util.register_after_fork(slot, type(slot).close)
                self._send(worker, cargo.message)

    @property
    def is_open(self) -> bool:
        return self.close.still_active() and self._owner == os.getpid()

    @contextmanager
    def closing_on_error(self) -> Iterator[None]:
        """An interrupt or a failure may leave a message half read, so nothing can follow it."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def begin_epoch(self, seeds: Seeds) -> int:
        """Drop what an unfinished epoch had asked for. Returns the new epoch's number."""
        for worker, child in enumerate(self._children):
            while child.owed:
                self._receive(worker)
            self._send(worker, pickle.dumps(("epoch", seeds, Modes.current())))
        self.epoch += 1
        return self.epoch

    def ask(self, worker: int, number: int, indices: Any) -> None:
        self._children[worker].owed += 1
        self._send(worker, pack_task(("batch", number, indices)))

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
                if not each.process.is_alive():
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
        code = process.exitcode or 0
        how = f"exit code {code}" if code >= 0 else f"signal {-code}, {signal.strsignal(-code)}"
        hint = " The system may have run out of memory." if code == -signal.SIGKILL else ""
        return RuntimeError(
            f"Loader worker {worker} (pid {process.pid}) died unexpectedly ({how}).{hint} "
            "With num_workers=0 the dataset runs in this process, where it is easier to debug."
        )
