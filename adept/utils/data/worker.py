"""What a loader's worker process runs."""

from __future__ import annotations

import gc
import io
import os
import pickle
import queue
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from adept.backend.dtypes import DType, get_default_dtype, set_default_dtype
from adept.graph.state import ThreadState, local
from adept.utils.data.fetch import Fetcher, WorkerInfo, become_worker
from adept.utils.data.launch import Forked, Spawned
from adept.utils.data.seeding import STREAMS, Seeds, left_alone_by, seed_all
from adept.utils.data.transport import Outbox

GRACE = 1.0  # seconds that a worker has to finish once its loader is gone


class Modes(NamedTuple):
    """What a dataset would see with no workers. Persistent ones follow it from loop to loop."""

    grad_enabled: bool
    dtype: DType

    @staticmethod
    def current() -> Modes:
        return Modes(local.state.grad_enabled, get_default_dtype())

    def apply(self) -> None:
        local.state.grad_enabled = self.grad_enabled
        set_default_dtype(self.dtype)


class Settings(NamedTuple):
    id: int
    num_workers: int
    seeds: Seeds
    modes: Modes


class Worker:
    def __init__(
        self, slots: Sequence[Connection], settings: Settings, cargo: Forked | Spawned, setup: bytes
    ) -> None:
        self.id, self.seeds, self.modes = settings.id, settings.seeds, settings.modes
        self.outbox = Outbox(slots, ())
        self.stream: Iterator[Any] | None = None
        self.failure: bytes | None = None
        try:
            self.modes.apply()
            (fetcher, init), classes = cargo.unpack(setup)
            self.fetcher: Fetcher = fetcher
            self.outbox = Outbox(slots, classes)
            seed = self.seeds[0] + self.id
            become_worker(WorkerInfo(self.id, settings.num_workers, seed, fetcher.dataset))
            seed_all(self.seeds, self.id)
            # What `worker_init_fn` seeds is its own from then on.
            self.streams = STREAMS if init is None else left_alone_by(lambda: init(self.id))
        except Exception as error:
            self.failure = self.outbox.pack_error(error, "fatal")

    def answer(self, request: bytes) -> bytes | None:
        try:
            kind, *arguments = pickle.loads(request)
            if self.failure is not None:
                return None if kind == "epoch" else self.failure
            if kind == "batch":
                return self._batch(*arguments)
        except Exception as error:
            return self.outbox.pack_error(error)
        self._begin_epoch(*arguments)
        return None

    def _begin_epoch(self, seeds: Seeds, modes: Modes) -> None:
        if modes != self.modes:  # otherwise what `worker_init_fn` set stays
            modes.apply()
        self.seeds, self.modes = seeds, modes
        seed_all(seeds, self.id, self.streams)
        self.stream = self.fetcher.stream() if self.fetcher.is_stream else None

    def _batch(self, number: int, indices: Any) -> bytes:
        if self.stream is None:
            seed_all(self.seeds, number, self.streams)
            return self.outbox.pack("batch", self.fetcher.at(indices))
        for batch in self.stream:
            return self.outbox.pack("batch", batch)
        return self.outbox.pack("end", None)


def _listen(
    connection: Connection, requests: queue.SimpleQueue[bytes], done: threading.Event
) -> None:
    """Always be reading, so that the loader never blocks on a request, and we see it go."""
    with suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv_bytes())
    done.set()
    requests.put(b"")
    time.sleep(GRACE)
    os._exit(1)  # the dataset is stuck, and nobody may be left to kill us


def main(
    connection: Connection, slots: Sequence[Connection], settings: Settings, cargo: Forked | Spawned
) -> None:
    # Ctrl-C reaches the whole process group, and is for the loader to act on. So is SIGTERM's
    # handler, which may save a checkpoint.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    local.state = ThreadState()  # a fork has its parent's recorders and hooks
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the libraries that are yet to be loaded

    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    done = threading.Event()
    threading.Thread(target=_listen, args=(connection, requests, done), daemon=True).start()
    if not (setup := requests.get()):
        return
    worker = Worker(slots, settings, cargo, setup)
    del setup
    while (request := requests.get()) and not done.is_set():
        answer = worker.answer(request)
        if answer is not None:
            with suppress(ConnectionError):
                connection.send_bytes(answer)
    # A fork ends without flushing its files. What it inherited is frozen, and so is not listed.
    for file in [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]:
        with suppress(Exception):
            file.flush()
