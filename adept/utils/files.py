"""Writing a file whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def is_file(f: object, method: str) -> bool:
    """Whether `f` is a path, or an open file that has `method`."""
    return isinstance(f, str | os.PathLike) or hasattr(f, method)


def write(f: File, content: str | bytes) -> None:
    """Write to an open file, or replace the one at a path in a single move."""
    data = content.encode() if isinstance(content, str) else content
    if not isinstance(f, str | os.PathLike):
        f.write(data)
        return
    path = Path(f)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device must not be replaced; a folder raises
        else:
            _replace(path.resolve(), data)  # resolved, so that a link stays a link
    except OSError as error:
        if path.parent.is_dir():
            advice = f"{error.strerror}. Choose another path."
        else:
            advice = f"There is no folder {str(path.parent)!r}: create it, or choose another."
        explained = type(error)(f"Cannot write {str(path)!r}. {advice}")
        explained.errno = error.errno
        raise explained from None


def _replace(path: Path, data: bytes) -> None:
    """Write beside `path`, and take its name only once everything is on the disk."""
    draft = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex[:8]}.tmp")
    file = draft.open("xb")
    try:
        with file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
