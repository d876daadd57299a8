"""Writing a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def is_file(f: object, method: str) -> bool:
    """Whether `f` is a path, or an open file that has `method`."""
    return isinstance(f, str | os.PathLike) or hasattr(f, method)


def with_home(f: File) -> File:
    """`f`, with the user's home folder for a leading ~."""
    return os.path.expanduser(f) if isinstance(f, str | os.PathLike) else f


def write(f: File, content: str | bytes) -> None:
    """Write to an open file, or replace the one at a path in a single move."""
    with writing(f) as file:
        write_all(file, content.encode() if isinstance(content, str) else content)


def write_all(file: IO[bytes], data: bytes) -> None:
    """Write all of `data` or raise. An unbuffered file may take only a part at a time."""
    done = 0
    while done < len(data):
        count: int | None = file.write(memoryview(data)[done:] if done else data)
        if count is None and not isinstance(file, io.RawIOBase):
            return  # a writer that does not count
        if not count:
            raise OSError(errno.EIO, f"The file took only {done:,} of {len(data):,} bytes.")
        done += count


@contextlib.contextmanager
def writing(f: File) -> Iterator[IO[bytes]]:
    """A file to write to bit by bit. A path is replaced only if the block ends well."""
    if not isinstance(f, str | os.PathLike):
        yield f
        if hasattr(f, "flush"):
            f.flush()  # a full disk may show only now
        return
    path = Path(f)
    try:
        # A pipe or a device must not be replaced, a folder raises, and a link stays a link.
        is_special = path.exists() and not path.is_file()
        with path.open("wb") if is_special else _replacing(path.resolve()) as file:
            yield file
    except OSError as error:
        if path.parent.is_dir():
            advice = f"{error.strerror}. Choose another path."
        else:
            advice = f"There is no folder {str(path.parent)!r}: create it, or choose another."
        explained = type(error)(f"Cannot write {str(path)!r}. {advice}")
        explained.errno = error.errno
        raise explained from None


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, and take its name only once everything is on the disk."""
    draft = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):  # it has been renamed, or was never made
            draft.unlink()
