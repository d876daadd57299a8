"""Named blocks of memory that several processes map, and that the last one removes.

A segment is a file that only its owner can read, in memory where the system offers that. Two
things keep it alive:

- Each process that holds it has a shared lock on the file. The system drops the lock when the
  process dies, however it dies, so a killed holder cannot leave a count too high.
- A count of the messages in transit, for the time when the sender has let go and the receiver
  has not opened it yet. The count is the length of an otherwise empty file beside the segment.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import mmap
import os
import re
import stat
import sys
import tempfile
import weakref
from collections.abc import Iterator
from multiprocessing import util
from typing import Any

import numpy as np

from adept.backend.base import HostArray, Shape

if sys.platform == "win32":
    raise NotImplementedError(
        "Shared tensors and loader workers need Linux or macOS. On Windows, use num_workers=0 "
        "or run under WSL."
    )

import fcntl

DIRECTORY = os.path.abspath(
    os.environ.get("ADEPT_SHARED_MEMORY_DIR")
    or ("/dev/shm" if os.access("/dev/shm", os.W_OK) else tempfile.gettempdir())
)

_NAME = re.compile(r"adept_[0-9a-f]{24}")
_MAGIC = b"adept\0\0\1"
_HEADER = 64  # bytes: the magic and the size, padded so that the data is aligned
_FLAGS = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK

_held: weakref.WeakValueDictionary[str, Segment] = weakref.WeakValueDictionary()


class Segment(mmap.mmap):
    """This process's hold on a segment. It lasts as long as any array in it."""

    name: str
    nbytes: int
    _lock: int | None = None

    @classmethod
    def create(cls, nbytes: int) -> Segment:
        """A new segment of zeros."""
        _sweep_once()
        name, lock = _new_file(nbytes)
        try:
            _reserve(lock, _HEADER + nbytes)
            os.pwrite(lock, _header(nbytes), 0)
            return cls._map(name, lock, nbytes)
        except BaseException as error:
            os.unlink(_path(name))
            os.close(lock)
            if isinstance(error, OSError):
                raise _no_room(error, nbytes) from None
            raise

    @classmethod
    def open(cls, name: str) -> Segment:
        """The segment that some process, perhaps this one, created under `name`."""
        if not isinstance(name, str):
            raise TypeError(f"A segment's name is a string, not {type(name).__name__}.")
        if not _NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a segment's name. Use what share_filename() gave.")
        if (segment := _held.get(name)) is not None:
            return segment
        try:
            lock = _open_locked(name)
        except FileNotFoundError:
            raise FileNotFoundError(
                f"There is no shared segment {name!r}. If its last holder has let go, have the "
                "sender call inc_shared_refcounter() before it sends the name."
            ) from None
        try:
            status = os.fstat(lock)
            nbytes = status.st_size - _HEADER
            # Touching a mapping beyond the end of its file would be a bus error.
            intact = stat.S_ISREG(status.st_mode) and nbytes >= 0
            if not intact or os.pread(lock, _HEADER, 0) != _header(nbytes):
                raise ValueError(f"The shared segment {name!r} is damaged, or is not adept's.")
            return cls._map(name, lock, nbytes)
        except BaseException:
            os.close(lock)
            raise

    @classmethod
    def _map(cls, name: str, lock: int, nbytes: int) -> Segment:
        # Opened afresh: a mapping of `lock` itself would keep the lock after `release`.
        file = os.open(_path(name), _FLAGS)
        try:
            segment = cls(file, _HEADER + nbytes)
        finally:
            os.close(file)
        segment.name, segment.nbytes = name, nbytes
        _held[name] = segment
        segment._lock = lock
        return segment

    def array(self, shape: Shape, dtype: np.dtype[Any], offset: int = 0) -> HostArray:
        """A writable array in the segment, whose `base` is the segment."""
        return np.ndarray(shape, dtype, buffer=self, offset=_HEADER + offset)

    def copy_on_write(self) -> memoryview:
        """The bytes, mapped so that what this process writes to them stays its own."""
        with open(_path(self.name), "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))[_HEADER:]

    def count_in_transit(self, change: int) -> int:
        """Change the count of messages that name this segment. Returns the new count."""
        file = os.open(_count_path(self.name), _FLAGS | os.O_CREAT, 0o600)
        with _exclusively(file, wait=True):
            count = os.fstat(file).st_size + change
            if count < 0:
                raise RuntimeError(
                    "dec_shared_refcounter() has no inc_shared_refcounter() to undo. The sender "
                    "increments once for each receiver, which decrements once."
                )
            os.ftruncate(file, count)
        return count

    def release(self) -> None:
        """Stop holding the name. The memory stays mapped for the arrays that are left."""
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)  # not an unlock, which would also take a forked relative's hold
            _remove_if_unused(self.name)

    __del__ = release


def free_bytes() -> int:
    room = os.statvfs(DIRECTORY)
    return room.f_bavail * room.f_frsize


def sweep() -> None:
    """Remove this user's segments whose last holder was killed before it could."""
    with contextlib.suppress(OSError):
        for name in filter(_NAME.fullmatch, os.listdir(DIRECTORY)):
            _remove_if_unused(name)


_sweep_once = functools.cache(sweep)


def _path(name: str) -> str:
    return os.path.join(DIRECTORY, name)


def _count_path(name: str) -> str:
    return _path(name) + ".count"


def _header(nbytes: int) -> bytes:
    return (_MAGIC + nbytes.to_bytes(8, "little")).ljust(_HEADER, b"\0")


def _open_locked(name: str, flags: int = 0) -> int:
    file = os.open(_path(name), _FLAGS | flags, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_SH)
        if os.fstat(file).st_nlink == 0:  # removed while we waited for the lock
            raise FileNotFoundError(name)
    except BaseException:
        os.close(file)
        raise
    return file


def _new_file(nbytes: int) -> tuple[str, int]:
    while True:
        name = f"adept_{os.urandom(12).hex()}"
        try:
            return name, _open_locked(name, os.O_CREAT | os.O_EXCL)
        except OSError as error:
            swept_before_locked = isinstance(error, FileNotFoundError) and error.errno is None
            if not swept_before_locked:
                raise _no_room(error, nbytes) from None


def _reserve(file: int, size: int) -> None:
    """Claim every page now. Finding none free on a later write would be a bus error."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file, 0, size)
        return
    zeros = memoryview(bytes(min(size, 1 << 20)))
    while size:
        size -= os.write(file, zeros[:size])


def _no_room(error: OSError, nbytes: int) -> OSError:
    advice = {
        errno.ENOSPC: (
            "Share less at once, give it more room (Docker: --shm-size), or set "
            "ADEPT_SHARED_MEMORY_DIR to a directory that has some."
        ),
        errno.EMFILE: "Share fewer tensors, or raise the limit on open files (ulimit -n).",
    }.get(error.errno or 0, "Check the directory and this process's limits (ulimit -a).")
    return OSError(
        error.errno,
        f"Cannot get {nbytes:,} bytes of shared memory in {DIRECTORY}: {error.strerror}. {advice}",
    )


@contextlib.contextmanager
def _exclusively(file: int, *, wait: bool) -> Iterator[None]:
    """Lock an open file for a block, then close it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # a child forked meanwhile would keep it otherwise
        os.close(file)


def _remove_if_unused(name: str) -> None:
    # An error means that it is still held, is already gone, or is another user's.
    with contextlib.suppress(OSError), _exclusively(os.open(_path(name), _FLAGS), wait=False):
        # Only holders change the count, and there are none while we have this lock.
        with contextlib.suppress(FileNotFoundError):
            if os.stat(_count_path(name)).st_size:
                return
            os.unlink(_count_path(name))
        os.unlink(_path(name))


def release_all() -> None:
    """Let go of every segment, as this process is about to end."""
    for segment in list(_held.values()):
        segment.release()


def _release_at_exit(_: object = None) -> None:
    # Unlike `atexit`, this also runs in multiprocessing's forked children, and it runs after
    # their queues have sent what is waiting in them.
    util.Finalize(None, release_all, exitpriority=-100)


_release_at_exit()
util.register_after_fork(Segment, _release_at_exit)
