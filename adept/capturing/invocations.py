"""Telling one call of a user's function from another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adept.graph.activations import Activation
from adept.graph.node import Call

_COMPREHENSIONS = frozenset(("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"))


def invocations_of(calls: Sequence[Call]) -> Iterator[int]:
    """For each op, a number from 1 for the call of the function that has its site; else 0."""
    numbers: dict[Activation | None, int] = {None: 0}
    for call in calls:
        running = call.activation
        while running and (not running.is_users or running.code.co_name in _COMPREHENSIONS):
            running = running.caller and running.caller[0]
        yield numbers.setdefault(running, len(numbers))
