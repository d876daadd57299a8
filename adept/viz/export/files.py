"""Writing a file whole or not at all."""

from __future__ import annotations

import os
from pathlib import Path


def write(path: Path, content: str | bytes) -> None:
    data = content.encode() if isinstance(content, str) else content
    target = path.resolve()  # through a link, rather than over it
    partial = target.with_name(f".{os.getpid()}.adept-partial")
    try:
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            if partial.exists():
                partial.unlink()
    except OSError as error:
        if not path.parent.is_dir():
            advice = f"There is no folder {str(path.parent)!r}: create it, or choose another."
        else:
            advice = f"{error.strerror}. Choose another path."
        raise type(error)(f"Cannot write {str(path)!r}. {advice}") from None
