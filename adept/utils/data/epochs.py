"""One pass over a loader, in this process or in workers.

Batch `n` of an indexed dataset is made under the epoch's seeds plus `n`, wherever it is made.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from adept.graph.state import changed_state
from adept.utils.data.fetch import Fetcher
from adept.utils.data.seeding import Seeds, seeded

if TYPE_CHECKING:
    from adept.utils.data.dataloader import DataLoader
    from adept.utils.data.pool import Pool


class Epoch(Iterator[Any]):
    def __init__(self, loader: DataLoader[Any], order: Iterator[Any] | None) -> None:
        self._loader = loader
        self._is_stream = order is None
        self._tasks = enumerate(itertools.repeat(None) if order is None else order)

    def __len__(self) -> int:
        return len(self._loader)


class InProcess(Epoch):
    def __init__(
        self, loader: DataLoader[Any], fetcher: Fetcher, order: Iterator[Any] | None, seeds: Seeds
    ) -> None:
        super().__init__(loader, order)
        self._fetcher, self._stream, self._seeds = fetcher, fetcher.stream(), seeds

    def __next__(self) -> Any:
        # As with workers, a recording starts at the batch, not at each sample.
        with changed_state(recorders=()):
            if self._is_stream:
                return next(self._stream)
            number, indices = next(self._tasks)
            if self._fetcher.is_table:
                return self._fetcher.at(indices)
            with seeded(self._seeds, number):
                return self._fetcher.at(indices)


class InWorkers(Epoch):
    """Workers take tasks in turn and answer in order, so the batches need no sorting."""

    def __init__(
        self, loader: DataLoader[Any], pool: Pool, order: Iterator[Any] | None, seeds: Seeds
    ) -> None:
        super().__init__(loader, order)
        self._pool = pool
        self._waiting: deque[int] = deque()  # the worker that has each of the next batches
        with pool.closing_on_error():
            self._number = pool.begin_epoch(seeds)
            for worker in [*range(pool.size)] * pool.depth:
                self._ask(worker)

    def _ask(self, worker: int) -> None:
        with changed_state(recorders=()):
            task = next(self._tasks, None)
        if task is not None:
            self._pool.ask(worker, *task)
            self._waiting.append(worker)

    def __next__(self) -> Any:
        if self._waiting and self._pool.epoch != self._number:
            raise RuntimeError(
                "A later loop over this loader took over its persistent workers. For two loops "
                "at once, use two loaders."
            )
        with self._pool.closing_on_error():
            outcome, content = self._receive()
        if not self._waiting and not self._loader.persistent_workers:
            self._pool.close()
        if outcome == "batch":
            return content
        if outcome == "end":
            raise StopIteration
        try:
            raise content
        finally:
            del self, content  # a notebook keeps the traceback, which must not keep the workers

    def _receive(self) -> tuple[str, Any]:
        while self._waiting:
            worker = self._waiting.popleft()
            outcome, content = self._pool.answer(worker)
            if outcome != "end":  # a worker whose stream has ended is not asked again
                self._ask(worker)
                return outcome, content
        return "end", None
