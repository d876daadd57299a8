"""Telling one call of a user's function from another."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from adept.graph.activations import Activation
from adept.graph.node import Call

_COMPREHENSIONS = frozenset(("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"))


def invocations_of(calls: Sequence[Call]) -> list[int]:
    """For each op, a number from 1 for the call of the function that has its site; else 0."""
    numbers: dict[Activation | None, int] = {None: 0}
    found: list[int] = []
    for running, alike in itertools.groupby(calls, operator.attrgetter("activation")):
        while running and (not running.is_users or running.code.co_name in _COMPREHENSIONS):
            running = running.caller and running.caller[0]
        found += [numbers.setdefault(running, len(numbers))] * len(list(alike))
    return found
