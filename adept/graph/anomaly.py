"""Having backward raise when an inf or NaN does harm."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, ClassVar

from adept.graph.recorder import Recorder
from adept.graph.state import local


class Checker(Recorder):
    """Raises at the end of a pass that has an inf or NaN. Saying why takes the diagnoses."""

    create: ClassVar[Callable[[], Checker]]  # so it is registered from above

    def close(self) -> None:
        """Let go of what was kept."""


def _switch(enabled: bool) -> bool:
    """Turn the checks on or off for this thread, and return whether they were on."""
    state = local.state
    running = [each for each in state.recorders if isinstance(each, Checker)]
    if enabled and not running:
        state.recorders += (Checker.create(),)
    elif running and not enabled:
        state.recorders = tuple(each for each in state.recorders if each is not running[0])
        running[0].close()
    return bool(running)


class detect_anomaly(ContextDecorator):
    """In this block, backward raises a RuntimeError if the loss or a gradient has an inf or NaN.

    The message is that of `adept.diagnose`: it names the op and line where the first was born,
    forward or backward. No `.grad` is written. Without `check_nan` nothing is checked.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(_switch(self._check_nan))

    def __exit__(self, *exception: Any) -> None:
        _switch(self._before.pop())


class set_detect_anomaly:
    """Turn `detect_anomaly` on or off for this thread: from now on, or for a `with` block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        if not isinstance(mode, bool):
            raise TypeError(f"set_detect_anomaly takes True or False, not {type(mode).__name__}.")
        self._before = _switch(mode and check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: Any) -> None:
        _switch(self._before)
