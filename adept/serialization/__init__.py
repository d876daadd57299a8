"""Checkpoints: safetensors files, so that loading one never runs code."""

from __future__ import annotations

import json
from typing import Any

from adept.serialization.arrays import CheckpointError, label, read_arrays, write_arrays
from adept.serialization.structure import Flattener, MapLocation, Rebuilder
from adept.utils.files import File, is_file

__all__ = ["CheckpointError", "load", "save"]

FORMAT_VERSION = 1  # raise it when older code could misread a new file, and add a sample file


def save(obj: Any, f: File) -> None:
    """Write a tensor, a state dict, or dicts, lists and tuples of those and plain values.

    `f` is a path or a binary file. A path is replaced in one move, so an interrupted save leaves
    the old file whole.
    """
    if not is_file(f, "write"):
        raise TypeError(f"Call save(obj, path): a {type(f).__name__} is not a path or a file.")
    flattener = Flattener()
    structure = json.dumps(flattener.flatten(obj, ()), separators=(",", ":"))
    notes = {"format": "pt", "adept.version": str(FORMAT_VERSION), "adept.structure": structure}
    write_arrays(f, flattener.arrays, notes)


def load(f: File, map_location: MapLocation = None, *, weights_only: bool | None = None) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dictionary of tensors.

    Tensors return to the devices that they were saved from, unless `map_location` gives a device,
    or a dictionary from old devices to new. No code is ever loaded, whatever `weights_only` is.
    """
    if not is_file(f, "read"):
        raise TypeError(f"load takes a path or a binary file, not {type(f).__name__}.")
    named, notes = read_arrays(f)
    rebuilder = Rebuilder(named, map_location)
    if "adept.version" not in notes:
        return {name: rebuilder.tensor({"name": name}) for name in named}
    version = notes["adept.version"]
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise CheckpointError(
            f"{label(f)} is in checkpoint format {version}, and this version of adept reads "
            f"formats up to {FORMAT_VERSION}. Upgrade adept to load it."
        )
    try:
        if not version.isdecimal():
            raise ValueError(f"its format version is {version!r}")
        return rebuilder.rebuild(json.loads(notes["adept.structure"]))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"{label(f)} is damaged: the description of its contents cannot be read ({error!r})."
        ) from None
