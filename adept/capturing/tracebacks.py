"""Finding the call that raised an error, from its traceback.

Most mistakes are refused by a check of the arguments, before there is an op to record. The
traceback still has the function and its tensors, so calls that succeed pay nothing for this.
"""

from __future__ import annotations

import ast
import inspect
import itertools
import sys
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

from adept.capturing.logs.entries import LoggedFailure
from adept.capturing.naming.source import SourceReader, is_installed
from adept.graph.node import Call
from adept.graph.op import Op
from adept.graph.sites import Site, is_ours
from adept.nn import functional
from adept.nn.modules.module import Module
from adept.records.scopes import ROOT_SCOPE
from adept.records.tables import describe_error
from adept.tensors.core import TensorCore
from adept.tensors.memory.release import is_released
from adept.tensors.memory.storage import freeze_lazily

# What runs between our frames, or after the last, without being the user's code.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "cupy", "cupyx"}
_MODULE_CALL = Module.__call__.__code__


class Refused(Op):
    """Stands for a function that raised. It cannot run."""

    def __init__(self, name: str, inputs: tuple[str, ...]) -> None:
        vars(self).update(name=name, inputs=inputs)

    def arguments(self) -> dict[str, Any]:
        return {}


def failure_of(error: BaseException) -> LoggedFailure | None:
    """None unless one of adept's functions raised it, and had tensors."""
    entries = [each for each in _entries(error) if not _is_library(each.tb_frame)]
    ours = list(itertools.takewhile(lambda each: is_ours(each.tb_frame), reversed(entries)))
    if not isinstance(error, Exception) or len(ours) == len(entries):
        return None
    caller = entries[-len(ours) - 1]
    site = caller.tb_frame.f_code, caller.tb_lasti
    found = _function([each.tb_frame for each in reversed(ours)], site)
    if found is None:
        return None
    name, operands = found
    modules = (each.tb_frame for each in entries if each.tb_frame.f_code is _MODULE_CALL)
    scopes = [frame.f_locals.get("scope", ROOT_SCOPE) for frame in modules]
    call = Call(
        Refused(name, tuple(operands)),
        [tensor._current_value() for tensor in operands.values()],
        (),
        site,
        scopes[-1] if scopes else ROOT_SCOPE,
        True,
    )
    return LoggedFailure(call, describe_error(error), list(map(freeze_lazily, operands.values())))


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry is not None:
        yield entry
        entry = entry.tb_next


def _is_library(frame: FrameType) -> bool:
    """The user's own `code.py` has the name of one of Python's modules, but not its place."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _LIBRARIES and is_installed(frame.f_code.co_filename)


def _function(frames: list[FrameType], site: Site) -> tuple[str, dict[str, Any]] | None:
    """A name and tensors. In a module they are those of the function that it used, if any."""
    calls = [at for at, frame in enumerate(frames) if frame.f_code is _MODULE_CALL]
    if not calls:
        operands = next(filter(None, map(_tensors, frames)), None)
        return (_as_written(site) or frames[0].f_code.co_name, operands) if operands else None
    module = frames[calls[-1]]
    for frame in frames[calls[-1] :]:
        name = frame.f_code.co_name
        if name.startswith("_") and "count" in frame.f_locals:  # see `by_dimensions`
            name = f"{name[1:]}{frame.f_locals['count']}d"
        is_layer = getattr(functional, name, None) is frame.f_globals.get(name, frame)
        if is_layer and (operands := _tensors(frame)):
            return name, operands
    operands = _tensors(module)
    return (type(module.f_locals["self"]).__name__, operands) if operands else None


def _as_written(site: Site) -> str | None:
    """Our own function may be a wrapper, or go by another name."""
    node = SourceReader().node(site)
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Subscript):
        return "index"
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _tensors(frame: FrameType) -> dict[str, Any]:
    """Those among a function's arguments, also in a list such as `cat` takes."""
    arguments = inspect.getargvalues(frame)
    found: dict[str, Any] = {}
    for name in filter(None, (*arguments.args, arguments.varargs, arguments.keywords)):
        found.update(_flattened(name, arguments.locals.get(name)))
    return {name: tensor for name, tensor in found.items() if not is_released(tensor)}


def _flattened(name: str, given: Any, depth: int = 2) -> Iterator[tuple[str, Any]]:
    if isinstance(given, TensorCore):
        yield name, given
    elif depth and isinstance(given, list | tuple | dict):
        for key, item in given.items() if isinstance(given, dict) else enumerate(given):
            yield from _flattened(f"{name}[{key}]", item, depth - 1)
