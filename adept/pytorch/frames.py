"""Keeping the recording's own frames out of warnings and tracebacks."""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from types import FunctionType
from typing import Any

from adept.capturing.naming.source import positions
from adept.graph.sites import Site, capture_site, user_frame

_call = lambda function, args, kwargs: function(*args, **kwargs)  # noqa: E731 (all on one line)
_callers: dict[tuple[int, int], tuple[Any, Site]] = {}  # a site is kept, so that its id stays taken
_OURS = os.path.dirname(__file__) + os.sep


def as_if_at(site: Site | None) -> Any:
    """`_call`, in a frame that says it is at `site`, so that a warning names the user's line."""
    if site is None:
        return _call
    key = id(site[0]), site[1]
    if key not in _callers:
        if len(_callers) > 4096:
            _callers.clear()
        code, frame = site[0], user_frame()
        line = positions(code)[site[1] // 2][0] or code.co_firstlineno
        own = _call.__code__.replace(co_filename=code.co_filename, co_firstlineno=line)
        names = {"__name__": frame and frame.f_globals.get("__name__"), "__adept__": True}
        names["__builtins__"] = builtins  # PyTorch's C++ imports through its caller's
        _callers[key] = FunctionType(own, names), site
    return _callers[key][0]


def hide_our_frames(error: BaseException) -> None:
    """Take them off the start of its traceback. A bare `raise` then adds none."""
    entry = error.__traceback__
    while entry is not None and (
        entry.tb_frame.f_code.co_filename.startswith(_OURS)
        or "__adept__" in entry.tb_frame.f_globals
    ):
        entry = entry.tb_next
    error.__traceback__ = entry


def warn(message: str) -> None:
    """At the user's line. It never raises, as that would end their run."""
    try:
        as_if_at(capture_site())(warnings.warn, (message, RuntimeWarning), {})
    except RuntimeWarning:  # warnings are errors here
        print(message, file=sys.stderr)
