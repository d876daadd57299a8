"""What a loader's worker process runs."""

from __future__ import annotations

import os
import pickle
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from adept import cuda
from adept.backend.dtypes import set_default_dtype
from adept.backend.shared_memory import release_all
from adept.utils.data.fetch import Fetcher, WorkerInfo, become_worker
from adept.utils.data.seeding import STREAMS, left_alone_by, seed_all
from adept.utils.data.transport import Outbox, unpack_setup

GRACE = 1.0  # seconds that a worker has to finish once its loader is gone


class Worker:
    def __init__(self, settings: tuple[Any, ...], setup: bytes) -> None:
        self.id, size, depth, seed, dtype, simulated_gpus = settings
        self.outbox = Outbox(depth, ())
        self.failure: bytes | None = None
        try:
            set_default_dtype(dtype)
            cuda.simulate(simulated_gpus)
            self._start(setup, size, depth, seed + self.id)
        except Exception as error:
            self.failure = self.outbox.pack_error(error, "fatal")

    def _start(self, setup: bytes, size: int, depth: int, seed: int) -> None:
        (fetcher, init), classes, self._segment = unpack_setup(setup)
        self.fetcher: Fetcher = fetcher
        self.outbox = Outbox(depth, classes)
        self.stream: Iterator[Any] | None = None
        become_worker(WorkerInfo(self.id, size, seed, fetcher.dataset))
        seed_all(seed)
        # What `worker_init_fn` seeds is its own from then on.
        self.streams = STREAMS if init is None else left_alone_by(lambda: init(self.id))

    def answer(self, request: bytes) -> bytes | None:
        try:
            kind, seed, indices = pickle.loads(request)
        except Exception as error:
            return self.outbox.pack_error(error)
        if self.failure is not None:
            return None if kind == "epoch" else self.failure
        if kind == "epoch":
            seed_all(seed + self.id, self.streams)
            self.stream = self.fetcher.stream() if self.fetcher.is_stream else None
            return None
        try:
            if self.stream is None:
                seed_all(seed, self.streams)
                return self.outbox.pack("batch", self.fetcher.at(indices))
            for batch in self.stream:
                return self.outbox.pack("batch", batch)
            return self.outbox.pack("end", None)
        except Exception as error:
            return self.outbox.pack_error(error)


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
    release_all()
    os._exit(1)  # the dataset is stuck, and nobody may be left to kill us


def main(descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    done = threading.Event()
    threading.Thread(target=_listen, args=(connection, requests, done), daemon=True).start()

    settings = requests.get()
    if not settings or not (setup := requests.get()):
        return
    worker = Worker(pickle.loads(settings), setup)
    del setup
    while (request := requests.get()) and not done.is_set():
        answer = worker.answer(request)
        if answer is not None:
            with suppress(ConnectionError):
                connection.send_bytes(answer)
