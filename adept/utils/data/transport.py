"""Pickling a worker's answers. A batch's arrays go through files in shared memory.

The files have no names, so nothing is left of them however the processes end.
"""

from __future__ import annotations

import io
import mmap
import os
import pickle
import tempfile
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from adept.backend import shared_memory
from adept.backend.base import HostArray
from adept.tensors.memory.sharing import check_can_travel
from adept.tensors.tensor import Tensor

# What CUDA's runtime and driver say in the fork of a process that had started them.
_CUDA_AFTER_FORK = "cudaErrorInitializationError", "CUDA_ERROR_NOT_INITIALIZED"


def new_slot() -> Connection:
    """A file for one batch's arrays. As a `Connection`, it can be passed to any new process."""
    try:
        with tempfile.TemporaryFile(dir=shared_memory.DIRECTORY) as file:
            return Connection(os.dup(file.fileno()))
    except OSError as error:
        raise shared_memory.no_room(error, 0) from None


def pack_task(task: Any) -> bytes:
    message: bytes = cloudpickle.dumps(task)  # a sampler may yield objects of any class
    return message


class _AnswerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, classes: dict[int, int]) -> None:
        super().__init__(file)
        self._classes = classes
        self.arrays: list[HostArray] = []
        self.nbytes = 0

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is np.ndarray and obj.dtype.kind in "biufc":
            offset = self.nbytes
            self.arrays.append(obj)
            self.nbytes += obj.nbytes
            return obj.shape, obj.dtype.str, offset
        if isinstance(obj, Tensor):
            check_can_travel(obj)
        # A class goes back as a number. Sent whole, it would overwrite the parent's original.
        return self._classes.get(id(obj))


class Outbox:
    """A worker's end. It uses its slots in turn, as it is never further ahead than they last."""

    def __init__(self, slots: Sequence[Connection], classes: Sequence[type]) -> None:
        self._slots, self._turn = slots, 0
        self._classes = classes  # kept alive, so that their ids are not reused
        self._numbers = {id(cls): number for number, cls in enumerate(classes)}

    def pack(self, outcome: str, content: Any) -> bytes:
        file = io.BytesIO()
        pickler = _AnswerPickler(file, self._numbers)
        pickler.dump(content)
        turn = None
        if pickler.nbytes:
            try:
                with open(self._slots[self._turn].fileno(), "wb", closefd=False) as slot:
                    slot.seek(0)
                    slot.writelines(np.ascontiguousarray(array).data for array in pickler.arrays)
            except OSError as error:
                raise shared_memory.no_room(error, pickler.nbytes) from None
            turn, self._turn = self._turn, (self._turn + 1) % len(self._slots)
        return pickle.dumps((outcome, turn, file.getvalue()))

    def pack_error(self, error: BaseException, outcome: str = "error") -> bytes:
        try:
            # Only the parent has the source of a notebook's cells, so it formats the report.
            report = traceback.TracebackException.from_exception(error, lookup_lines=False)
            return self.pack(outcome, (type(error), report))
        except Exception:
            return self.pack(outcome, (RuntimeError, "".join(traceback.format_exception(error))))


class _AnswerUnpickler(pickle.Unpickler):
    memory: mmap.mmap | bytes = b""
    classes: Sequence[type]

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self.classes[key]
        shape, dtype, offset = key
        return np.ndarray(shape, dtype, self.memory, offset).copy()  # the worker reuses its slot


class Inbox:
    """The loader's end of one worker's `Outbox`."""

    def __init__(self, worker: int, slots: Sequence[Connection], classes: Sequence[type]) -> None:
        self._worker, self._slots, self._classes = worker, slots, classes

    def unpack(self, message: bytes) -> tuple[str, Any]:
        outcome, turn, pickled = pickle.loads(message)
        unpickler = _AnswerUnpickler(io.BytesIO(pickled))
        unpickler.classes = self._classes
        if turn is not None:
            unpickler.memory = mmap.mmap(self._slots[turn].fileno(), 0, access=mmap.ACCESS_READ)
        content = unpickler.load()
        return outcome, content if outcome in ("batch", "end") else self._as_error(*content)

    def _as_error(self, kind: type[BaseException], report: Any) -> BaseException:
        text = report if isinstance(report, str) else "".join(report.format())
        if any(sign in text for sign in _CUDA_AFTER_FORK):
            text += (
                "A forked worker cannot use a GPU once CUDA has started. Keep the dataset and "
                'collate_fn on the CPU, or pass multiprocessing_context="spawn".'
            )
        message = _Verbatim(f"Loader worker {self._worker} raised {kind.__name__}.\n{text}")
        try:
            error = kind(message)
            if isinstance(error, Exception) and message in str(error):
                return error
        except Exception:
            pass  # its constructor wants more than a message
        return RuntimeError(message)


class _Verbatim(str):
    """KeyError shows its message's repr, which would put a traceback on one line."""

    __repr__ = str.__str__
