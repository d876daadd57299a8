"""Where in the user's code something happened, captured cheaply and resolved later."""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType
from typing import TypeAlias

Site: TypeAlias = tuple[CodeType, int]  # a code object and an instruction offset

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_frame() -> FrameType | None:
    """The nearest frame outside adept."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return frame


def capture_site() -> Site | None:
    frame = user_frame()
    return None if frame is None else (frame.f_code, frame.f_lasti)
