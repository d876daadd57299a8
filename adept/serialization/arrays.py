"""Named arrays to and from a safetensors file."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from adept.backend.base import HostArray
from adept.utils.files import File, write

_DTYPES = {
    "BOOL": "?", "U8": "u1", "I8": "i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
    "U16": "<u2", "U32": "<u4", "U64": "<u8", "F16": "<f2", "F32": "<f4", "F64": "<f8",
}  # fmt: skip
_HEADER_START = 8  # after the header's length


class CheckpointError(RuntimeError):
    """A file cannot be loaded as a checkpoint."""


def label(f: File) -> str:
    return repr(os.fspath(f)) if isinstance(f, str | os.PathLike) else "The file"


def write_arrays(f: File, arrays: dict[str, HostArray], notes: dict[str, str]) -> None:
    write(f, safetensors.numpy.save(arrays, notes))


def read_arrays(f: File) -> tuple[dict[str, HostArray], dict[str, str]]:
    """A file's arrays, in the order of their names, and its metadata."""
    content = Path(f).read_bytes() if isinstance(f, str | os.PathLike) else f.read()
    if not isinstance(content, bytes):
        raise TypeError("A checkpoint is binary. Open the file with mode 'rb'.")
    try:
        entries = dict(safetensors.deserialize(content))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise CheckpointError(f"{label(f)} {_what_is_wrong(content, error)}") from None
    arrays = {name: _array(name, entries[name]) for name in sorted(entries)}
    # The library has checked the header, but gives out metadata only for files on disk.
    header = json.loads(content[_HEADER_START : _header_end(content)])
    return arrays, header.get("__metadata__") or {}


def _header_end(content: bytes) -> int:
    return _HEADER_START + int.from_bytes(content[:_HEADER_START], "little")


def _array(name: str, entry: dict[str, Any]) -> HostArray:
    if entry["dtype"] == "BF16":  # the upper half of a float32
        upper = np.frombuffer(entry["data"], "<u2").astype(np.uint32)
        return (upper << 16).view(np.float32).reshape(entry["shape"])
    if entry["dtype"] not in _DTYPES:
        raise CheckpointError(f"{name!r} is stored as {entry['dtype']}, a dtype that adept lacks.")
    return np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])


def _what_is_wrong(content: bytes, error: Exception) -> str:
    if not content:
        return "is empty. If it is an open file that was just written, seek(0) first."
    has_header = content[_HEADER_START : _HEADER_START + 1] == b"{"
    if not has_header and content.startswith((b"PK\x03\x04", *(bytes([128, n]) for n in range(6)))):
        return (
            "is a pickle or a zip archive, as torch.save writes. adept does not load those, since "
            "a pickle can run any code. If you trust it, convert it with PyTorch: "
            "safetensors.torch.save_file(torch.load(old), new)."
        )
    if len(content) <= _HEADER_START or (has_header and len(content) < _expected_size(content)):
        return f"is truncated: it ends after {len(content):,} bytes. Copy or save it again."
    return f"is {'damaged' if has_header else 'not a safetensors file'} ({error})."


def _expected_size(content: bytes) -> int:
    """How long the file is at least, going by as much of its header as can be read."""
    end = _header_end(content)
    try:
        header = json.loads(content[_HEADER_START:end])
        return end + max(int(entry.get("data_offsets", (0, 0))[1]) for entry in header.values())
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return end
