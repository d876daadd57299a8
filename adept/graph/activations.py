"""The way that each running function has taken, from which the viewer counts a loop's turns.

Nothing here holds a frame, which would keep its variables alive. Instead a frame holds its
Activation, in `f_trace`: the one attribute that takes any object. A debugger needs that attribute
itself, so while one is at work nothing is noted.
"""

from __future__ import annotations

import os
import sys
from array import array
from sys import _getframe
from types import CodeType, FrameType
from typing import TypeAlias

from adept.graph.sites import IS_OURS, PACKAGE, Site, capture_site

# An activation, and the number of one of the times that it called something which ran ops.
Visit: TypeAlias = "tuple[Activation, int]"

_REMEMBERED = 2**18  # visits; a training loop's activation may have any number
_WITH_TIME_STEPS = os.path.join(PACKAGE, "nn", "modules", "recurrent.py")


class Activation:
    """One call of a function, or one run of a cell or script."""

    __slots__ = ("caller", "code", "is_users", "offsets", "sites", "visits")

    def __init__(self, code: CodeType, caller: Visit | None) -> None:
        self.code, self.caller = code, caller
        self.is_users = not IS_OURS[code.co_filename]
        self.visits = 0
        self.offsets = array("I")  # the instruction of each of the latest visits
        self.sites: dict[int, Site] = {}  # by instruction, so that a loop's calls share them

    def __call__(self, *event: object) -> None:
        """Python calls what is in `f_trace`, should someone turn tracing on."""

    def called_from(self) -> tuple[Activation, Site] | None:
        """None if that is not known, or so long ago that its caller has forgotten."""
        if self.caller is None:
            return None
        caller, visit = self.caller
        back = caller.visits - visit
        return (
            (caller, (caller.code, caller.offsets[-back])) if back <= len(caller.offsets) else None
        )


class _IsPassedOver(dict[str, bool]):
    """By file name. Of adept's own loops, only those of its recurrent layers are shown."""

    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, IS_OURS[file] and file != _WITH_TIME_STEPS)


_IS_PASSED_OVER = _IsPassedOver()


def _entered(*event: object) -> None:
    """In the `f_trace` of a frame of adept's that has run an op. Its others are the same visit."""


def capture_visit(skip: int) -> tuple[Site | None, Activation | None, int]:
    """`capture_site`, and the visit that is under way. Every op calls this."""
    try:
        frame = _getframe(skip)
    except ValueError:  # a thread whose target is one of adept's functions
        return None, None, 0
    callee = None
    while type(activation := frame.f_trace) is not Activation:
        if _IS_PASSED_OVER[frame.f_code.co_filename]:
            if (caller := frame.f_back) is None:
                return None, None, 0
            callee, frame = frame, caller
        elif activation is None and sys.gettrace() is None:
            _activate(frame)
        else:
            return capture_site(skip + 1), None, 0
    offset, number = frame.f_lasti, activation.visits
    site = activation.sites.get(offset)
    if site is None and activation.is_users:
        site = activation.sites[offset] = activation.code, offset
    elif site is None:
        site = capture_site(skip + 1)
    if not number % _REMEMBERED or (callee is not None and callee.f_trace is not None):
        return site, activation, _visit(activation, offset, callee)
    if callee is not None:  # `_visit`, as it nearly always goes
        callee.f_trace = _entered
    activation.visits = number + 1
    activation.offsets.append(offset)
    return site, activation, number


def _visit(activation: Activation, offset: int, callee: FrameType | None) -> int:
    """The number of the visit under way. `callee` is the frame of adept's that it called."""
    number = activation.visits
    if callee is not None:
        if callee.f_trace is None:
            callee.f_trace = _entered
        elif callee.f_trace is _entered and number and activation.offsets[-1] == offset:
            return number - 1
    activation.visits = number + 1
    activation.offsets.append(offset)
    if not number % _REMEMBERED and number:
        del activation.offsets[:-_REMEMBERED]
    return number


def _activate(frame: FrameType) -> None:
    """Give one to a frame, and to those of its callers that have none yet."""
    new: list[tuple[FrameType, FrameType | None]] = [(frame, None)]
    visit = None
    while frame.f_code.co_name != "<module>":  # what runs a cell or a script is of no interest
        callee, caller = None, frame.f_back
        while caller is not None and _IS_PASSED_OVER[caller.f_code.co_filename]:
            callee, caller = caller, caller.f_back
        if caller is None:
            break
        if caller.f_trace is not None:
            if type(caller.f_trace) is Activation:
                visit = caller.f_trace, _visit(caller.f_trace, caller.f_lasti, callee)
            break
        frame = caller
        new.append((frame, callee))
    while True:
        frame, callee = new.pop()
        activation = frame.f_trace = Activation(frame.f_code, visit)
        if not new:
            return
        visit = activation, _visit(activation, frame.f_lasti, callee)
