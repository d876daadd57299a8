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


def capture_site(skip: int = 2) -> Site | None:
    """The nearest place outside adept. The first `skip` frames are known to be adept's own."""
    try:
        frame = sys._getframe(skip)
        while frame.f_code.co_filename.startswith(_PACKAGE):
            skip += 1
            frame = sys._getframe(skip)
    except ValueError:  # there are no more frames
        return None
    return frame.f_code, frame.f_lasti
