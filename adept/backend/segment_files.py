"""Removing the files of shared segments that nobody needs any more.

A segment is a file, which three things keep:

- Each holder's shared lock on it. The system drops that however the holder ends.
- A hard link to it, `<segment>.<sender>.<message>`, for each `multiprocessing` message in transit.
- The count of `inc_shared_refcounter()`, which is the length of the file `<segment>.count`.

Run as a script, this file cleans up after a program that could not, so it imports nothing of
adept. `multiprocessing`'s resource tracker cannot do that: it dies with a job that is killed,
reaches no directory but /dev/shm, and removes names that other programs still hold.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import os
import signal
import sys
import time
from collections.abc import Iterator

FLAGS = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK
PATTERN = "adept_" + "[0-9a-f]" * 24  # both a glob and a regular expression
_EXPIRY = 24 * 3600  # seconds for which a segment with no holder waits for its receiver


@contextlib.contextmanager
def exclusively(file: int, *, wait: bool) -> Iterator[None]:
    """Lock an open file for a block, then close it."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)  # a child forked meanwhile would keep it otherwise
        os.close(file)


def remove(*paths: str) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def remove_if_unused(path: str) -> None:
    # An error means that it is still held, is already gone, or is another user's.
    with contextlib.suppress(OSError), exclusively(os.open(path, FLAGS), wait=False):
        # Only holders send a segment, and there are none while we have this lock.
        status, count = os.stat(path), path + ".count"
        if status.st_nlink == 1 and not (os.path.exists(count) and os.path.getsize(count)):
            remove(count, path)
        elif time.time() - status.st_ctime > _EXPIRY:  # sending it sets that time
            remove(*glob.glob(glob.escape(path) + ".*"), path)


def _find(directory: str, suffix: str = "") -> list[str]:
    return glob.glob(os.path.join(glob.escape(directory), PATTERN + suffix))


def sweep(directory: str) -> None:
    """Remove this user's segments whose last holder was killed before it could."""
    for path in _find(directory):
        remove_if_unused(path)


def _clean_up_after(directory: str, sender: str) -> None:
    """Wait for a process and its forks to end, which closes our input, and remove what they left.

    The input lists their `multiprocessing` parents, which may yet receive their messages.
    """
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sweep(directory)
    if os.fork():
        return  # so that the program has no child to wait for
    parents, messages = set(map(int, sys.stdin)), f".{sender}.*"
    sweep(directory)
    if parents:
        os.close(2)  # whoever reads a parent's errors to their end would wait for us
    for parent in parents:
        with contextlib.suppress(OSError):
            while _find(directory, messages):
                os.kill(parent, 0)
                time.sleep(0.2)
    remove(*_find(directory, messages))
    sweep(directory)
    os.closerange(0, 3)
    time.sleep(0.2)  # a dying process may close our input before it drops its locks
    sweep(directory)


if __name__ == "__main__":
    _clean_up_after(*sys.argv[1:])
