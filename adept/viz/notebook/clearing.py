"""Noticing `clear_output`, for which IPython has no event."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import ipywidgets


def after_clearing(shell: Any, action: Callable[[], None]) -> Callable[[], None]:
    """Do `action` whenever the place where output now goes is cleared. Returns how to stop."""
    publisher, place = shell.display_pub, _capturing()
    clear, is_on = publisher.clear_output, True

    def clear_and_act(wait: bool = False) -> None:
        clear(wait)
        if is_on and _capturing() == place:
            action()

    def stop() -> None:
        nonlocal is_on
        is_on = False
        if publisher.clear_output is clear_and_act:
            publisher.clear_output = clear

    publisher.clear_output = clear_and_act
    return stop


def _capturing() -> set[str]:
    """The `Output` widgets whose `with` blocks are running. A clear in one is not the cell's."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        widgets = list(ipywidgets.Widget.widgets.items())  # the only public list of them
    return {key for key, each in widgets if isinstance(each, ipywidgets.Output) and each.msg_id}
