"""Pickling between a loader and its workers. A batch's arrays go through shared memory."""

from __future__ import annotations

import io
import itertools
import marshal
import pickle
import traceback
from collections.abc import Sequence
from types import CodeType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np

from adept.backend.base import HostArray
from adept.backend.devices import CPU
from adept.backend.shared_memory import Segment, free_bytes
from adept.tensors.copying import blank, state_of
from adept.tensors.memory.sharing import by_name, check_can_travel, shared_storage
from adept.tensors.tensor import Tensor

_ALIGNMENT = 64
_LARGE = 1 << 16  # bytes


def _aligned(nbytes: int) -> int:
    return -(-nbytes // _ALIGNMENT) * _ALIGNMENT


class _SetupPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, room: int) -> None:
        self.classes: list[type] = []
        self.segments: list[Segment] = []
        self.large: list[memoryview] = []  # left out of the pickle
        large = self.large  # a bound method as the callback would be a reference cycle

        def stays_inside(buffer: pickle.PickleBuffer) -> bool:
            nonlocal room
            raw = buffer.raw()
            if not _LARGE <= raw.nbytes <= room:
                return True
            room -= raw.nbytes
            large.append(raw)
            return False

        super().__init__(file, protocol=5, buffer_callback=stays_inside)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):  # cloudpickle would drop the file name that tracebacks need
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, type):
            self.classes.append(obj)
        elif isinstance(obj, Tensor):
            check_can_travel(obj)
            if (storage := shared_storage(obj)) is not None:
                self.segments.append(storage.segment)
                return by_name(obj)
            if obj.device is CPU:  # the usual way would copy the array out of the segment
                return blank, (type(obj), obj._held(), CPU), state_of(obj)
        return super().reducer_override(obj)


class Setup:
    """The dataset on its way to the workers, with the code of classes that they cannot import.

    Its large arrays go in one segment, which each worker maps copy-on-write.
    """

    def __init__(self, content: Any) -> None:
        try:
            self._pack(content, room=free_bytes() // 2)  # the batches need some too
        except OSError:
            self._pack(content, room=0)

    def _pack(self, content: Any, room: int) -> None:
        file = io.BytesIO()
        pickler = _SetupPickler(file, room)
        pickler.dump(content)
        pickler.dump(tuple(pickler.classes))
        self.classes, self.segments = pickler.classes, pickler.segments
        starts = [0, *itertools.accumulate(_aligned(raw.nbytes) for raw in pickler.large)]
        spans = [(start, start + raw.nbytes) for start, raw in zip(starts, pickler.large)]
        name = None
        if spans:
            segment = Segment.create(starts[-1])
            whole = segment.array((segment.nbytes,), np.dtype(np.uint8))
            for (start, stop), raw in zip(spans, pickler.large):
                whole[start:stop] = raw
            self.segments.append(segment)
            name = segment.name
        self.message = pickle.dumps((name, spans)) + file.getvalue()


def unpack_setup(message: bytes) -> tuple[Any, tuple[type, ...], Segment | None]:
    """The content, this process's version of each class in it, and the segment to hold."""
    file = io.BytesIO(message)
    name, spans = pickle.load(file)
    segment, buffers = None, []
    if name is not None:
        segment = Segment.open(name)
        memory = segment.copy_on_write()
        buffers = [memory[start:stop] for start, stop in spans]
    unpickler = pickle.Unpickler(file, buffers=buffers)
    return unpickler.load(), unpickler.load(), segment


def pack_task(task: Any) -> bytes:
    message: bytes = cloudpickle.dumps(task)  # a sampler may yield objects of any class
    return message


class _AnswerPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, classes: dict[int, int]) -> None:
        super().__init__(file)
        self._classes = classes
        self.arrays: list[tuple[int, HostArray]] = []
        self.nbytes = 0

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is np.ndarray and obj.dtype.kind in "biufc":
            offset = self.nbytes
            self.arrays.append((offset, obj))
            self.nbytes += _aligned(obj.nbytes)
            return obj.shape, obj.dtype.str, offset
        if isinstance(obj, Tensor):
            check_can_travel(obj)
        # A class goes back as a number. Sent whole, it would overwrite the parent's original.
        return self._classes.get(id(obj))


class Outbox:
    """A worker's end. It uses `depth` segments in turn, as it is never further ahead than that."""

    def __init__(self, depth: int, classes: Sequence[type]) -> None:
        self._slots: list[Segment | None] = [None] * depth
        self._turn = 0
        self._classes = classes
        self._numbers = {id(cls): number for number, cls in enumerate(classes)}

    def pack(self, outcome: str, content: Any) -> bytes:
        file = io.BytesIO()
        pickler = _AnswerPickler(file, self._numbers)
        pickler.dump(content)
        name = None
        if pickler.arrays:
            slot = self._slots[self._turn]
            if slot is None or slot.nbytes < pickler.nbytes:
                # Once batches turn out to vary in size, leave room for larger ones.
                size = pickler.nbytes if slot is None else pickler.nbytes * 5 // 4
                slot = self._slots[self._turn] = Segment.create(size)
            for offset, array in pickler.arrays:
                slot.array(array.shape, array.dtype, offset)[...] = array
            name, self._turn = slot.name, (self._turn + 1) % len(self._slots)
        return pickle.dumps((outcome, name, file.getvalue()))

    def pack_error(self, error: BaseException, outcome: str = "error") -> bytes:
        try:
            # Only the parent has the source of a notebook's cells, so it formats the report.
            report = traceback.TracebackException.from_exception(error, lookup_lines=False)
            return self.pack(outcome, (type(error), report))
        except Exception:
            return self.pack(outcome, (RuntimeError, "".join(traceback.format_exception(error))))


class _AnswerUnpickler(pickle.Unpickler):
    segment: Segment
    classes: Sequence[type]

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self.classes[key]
        # A copy: the worker reuses its segment, and a private tensor is cheaper to compute with.
        return self.segment.array(*key).copy()


class Inbox:
    """The loader's end of one worker's `Outbox`."""

    def __init__(self, worker: int, depth: int, classes: Sequence[type]) -> None:
        self._worker, self._depth, self._classes = worker, depth, classes
        self._open: dict[str, Segment] = {}  # least recently used first

    def unpack(self, message: bytes) -> tuple[str, Any]:
        outcome, name, pickled = pickle.loads(message)
        unpickler = _AnswerUnpickler(io.BytesIO(pickled))
        unpickler.classes = self._classes
        if name is not None:
            unpickler.segment = self._open.pop(name) if name in self._open else Segment.open(name)
            self._open[name] = unpickler.segment
            if len(self._open) > self._depth:
                del self._open[next(iter(self._open))]
        content = unpickler.load()
        return outcome, content if outcome in ("batch", "end") else self._as_error(*content)

    def _as_error(self, kind: type[BaseException], report: Any) -> BaseException:
        text = report if isinstance(report, str) else "".join(report.format())
        message = _Verbatim(f"Loader worker {self._worker} raised {kind.__name__}.\n{text}")
        try:
            error = kind(message)
            if isinstance(error, Exception) and message in str(error):
                return error
        except Exception:
            pass  # its constructor wants more than a message
        return RuntimeError(message)

    def close(self) -> None:
        for segment in self._open.values():
            segment.release()
        self._open.clear()


class _Verbatim(str):
    """KeyError shows its message's repr, which would put a traceback on one line."""

    __repr__ = str.__str__
