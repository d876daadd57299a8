"""Opening a file as a pass, or saying why it is none."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

from adept.backend.array_files import ArrayFile, CheckpointError, ForeignFileError, open_arrays
from adept.backend.base import HostArray
from adept.backend.files import File
from adept.records.collector import collector_paused
from adept.records.evaluator import Evaluator
from adept.records.file import TABLES_NOTE, VERSION, VERSION_NOTE
from adept.records.file.cells import Damage, Json
from adept.records.file.rebuilding import Rebuilder
from adept.records.ops import OpInfo
from adept.records.passes import Pass

# From each op's recipe, which is unchecked, and the size of the file's largest array.
EvaluatorMaker: TypeAlias = Callable[[Mapping[OpInfo, Json], int], Evaluator]

_HOW_TO_SAVE = "Write one with `adept.capture(loss).save(path)`."


@collector_paused()
def read_pass(f: File, make_evaluator: EvaluatorMaker) -> Pass:
    entries: dict[str, HostArray] = {}
    try:
        with open_arrays(f) as file:
            _check_version(file)
            file.read_each(entries.__setitem__)
        try:
            rebuilder = Rebuilder(_parse(file.notes.get(TABLES_NOTE, "")), entries)
            record = rebuilder.rebuild()
        except Damage as damage:
            raise file.damaged(str(damage)) from None
    except ForeignFileError as error:
        raise RuntimeError(
            f"{error.label} is not a saved pass: it is {error.kind}. {_HOW_TO_SAVE}"
        ) from None
    except CheckpointError as error:
        raise RuntimeError(str(error)) from None
    record.evaluator = make_evaluator(rebuilder.recipes, rebuilder.largest_array)
    return record


def _check_version(file: ArrayFile) -> None:
    if VERSION_NOTE not in file.notes and TABLES_NOTE not in file.notes:
        raise RuntimeError(
            f"{file.label} is not a saved pass: it is a checkpoint, or some other safetensors "
            f"file, which `adept.load` opens. {_HOW_TO_SAVE}"
        )
    stated = file.notes.get(VERSION_NOTE, "")
    if not (stated.isascii() and stated.isdigit() and len(stated) < 10 and int(stated)):
        raise file.damaged("it has no valid format version")
    if int(stated) > VERSION:
        raise RuntimeError(
            f"{file.label} is a pass in the newer format {stated}, and this version of adept reads "
            f"formats up to {VERSION}. Upgrade adept to load it."
        )


def _finite(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError("it has no inf or NaN")
    return float(text)


def _parse(text: str) -> dict[str, Json]:
    try:
        tables = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise Damage(f"its tables are not valid JSON ({error})") from None
    if not isinstance(tables, dict):
        raise Damage("its tables are missing")
    return tables
