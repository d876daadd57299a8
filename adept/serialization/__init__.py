"""Checkpoints: safetensors files, so that loading one never runs code."""

from __future__ import annotations

import json
import os
from typing import Any

from adept.backend.array_files import (
    CHECKSUM,
    PICKLE_OR_ZIP,
    ArrayFile,
    CheckpointError,
    ForeignFileError,
    from_the_start,
    open_arrays,
    write_arrays,
)
from adept.backend.files import File, is_file
from adept.compat.missing import explain_missing_names as _explain_missing_names
from adept.records.file import VERSION_NOTE
from adept.serialization.flattening import Flattener
from adept.serialization.locations import Locations, MapLocation
from adept.serialization.pt.reading import load_pt
from adept.serialization.rebuilding import Rebuilder
from adept.serialization.sharing import Group, find_groups

__all__ = ["CheckpointError", "load", "save"]

FORMAT_VERSION = 2  # raise it when older code could misread a new file, and add a sample file
_SIGNS_OF_DAMAGE = (
    ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError,
)  # fmt: skip


def save(obj: Any, f: File) -> None:
    """Write a tensor, a state dict, or dicts, lists and tuples of those and plain values.

    `f` is a path or a binary file. A path is replaced in one move, so an interrupted save leaves
    the old file whole.
    """
    if not is_file(f, "write"):
        raise TypeError(f"Call save(obj, path): a {type(f).__name__} is not a path or a file.")
    flattener = Flattener()
    notes = {
        "format": "pt",
        "adept.version": str(FORMAT_VERSION),
        "adept.structure": json.dumps(flattener.flatten(obj, ()), separators=(",", ":")),
        "adept.sharing": json.dumps(find_groups(flattener.tensors), separators=(",", ":")),
    }
    write_arrays(f, flattener.arrays, notes)


def load(
    f: File,
    map_location: MapLocation = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read what `save` or `torch.save` wrote, or any safetensors file as a dictionary of tensors.

    Tensors return to the devices that they were saved from, unless `map_location` gives a device,
    a dictionary from old devices to new, or a function as in PyTorch. No code is ever loaded,
    whatever `weights_only` is, and the values are read into memory, whatever `mmap` is.
    """
    if not is_file(f, "read"):
        raise TypeError(f"load takes a path or a binary file, not {type(f).__name__}.")
    if isinstance(f, str | os.PathLike) and not os.path.isfile(f):  # a pipe opens only once
        with open(f, "rb") as pipe:
            return load(pipe, map_location)
    locations = Locations(map_location)
    try:
        return _load_safetensors(f, Rebuilder(locations))
    except ForeignFileError as error:
        if error.kind != PICKLE_OR_ZIP:
            raise
        label, start = error.label, error.start
    with from_the_start(f, start) as file:
        return load_pt(file, label, locations)


def _load_safetensors(f: File, rebuilder: Rebuilder) -> Any:
    with open_arrays(f) as file:
        try:
            structure, groups = _contents(file)
            rebuilder.expect(structure, groups)
            file.read_each(rebuilder.take)
            return rebuilder.rebuild(structure)
        except (CheckpointError, MemoryError):
            file.verify()  # damage can look like anything, such as a newer format
            raise
        except _SIGNS_OF_DAMAGE as error:
            file.verify()
            raise file.damaged(f"the description of its contents is wrong ({error!r})") from None


def _contents(file: ArrayFile) -> tuple[Any, list[Group]]:
    """The structure, and the groups of tensors that share values."""
    notes = file.notes
    if VERSION_NOTE in notes:
        raise CheckpointError(f"{file.label} is a saved pass. Open it with `adept.load_pass`.")
    if not any(key in notes for key in ("adept.version", "adept.structure")):
        return _flat_structure(file), []
    version = int(notes["adept.version"])
    if version > FORMAT_VERSION:
        raise CheckpointError(
            f"{file.label} is in checkpoint format {version}, and this version of adept reads "
            f"formats up to {FORMAT_VERSION}. Upgrade adept to load it."
        )
    if version > 1 and CHECKSUM not in notes:
        raise file.damaged("it has lost its checksum")
    groups = json.loads(notes["adept.sharing"]) if version > 1 else []
    return json.loads(notes["adept.structure"]), groups


def _flat_structure(file: ArrayFile) -> Any:
    """`safetensors.torch.save_model` stores a tied tensor once, and notes its other names."""
    stored = {name: name for name in file.names}
    tied = {
        name: kept
        for name, kept in file.notes.items()
        if kept in stored and name not in stored and name != "format"
    }
    pairs = [
        [name, {"tensor": {"name": kept}}] for name, kept in sorted({**stored, **tied}.items())
    ]
    return {"dict": pairs}


_explain_missing_names(__name__)
