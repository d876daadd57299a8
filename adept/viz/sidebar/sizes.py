"""The size of a part's gradient, as it reads from each step on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from adept.viz.draw.readings import NOT_KEPT, norm_colour, norm_reading
from adept.viz.model.parameters import Parameter

_FEWEST_DECADES, _MOST_DECADES = 2.0, 16.0
_SHORTEST = 0.1  # of a full bar
_TONES = {
    "inf or NaN": "bad",
    "cut off": "warn",
    "unused": "warn",
    "zero": "warn",
    "done": "accent",
}

Content = TypeVar("Content")


class Size(NamedTuple):
    text: str
    tone: str = "muted"
    bar: float = 0


def in_words(state: str) -> Size:
    return Size(state, _TONES.get(state, "muted"))


class Scale:
    """Logarithmic, and wide enough for the norms that it is made from."""

    def __init__(self, norms: Iterable[float | None]) -> None:
        usable = [norm for norm in norms if norm and math.isfinite(norm)] or [1.0]
        self._top = math.log10(max(usable))
        self._decades = min(
            max(self._top - math.log10(min(usable)), _FEWEST_DECADES), _MOST_DECADES
        )

    def size(self, norm: float | None, unknown: str = NOT_KEPT) -> Size:
        if norm is None:
            return Size(unknown)
        bar = 0.0
        if norm and math.isfinite(norm):
            share = 1 - (self._top - math.log10(norm)) / self._decades
            bar = round(_SHORTEST + (1 - _SHORTEST) * min(max(share, 0), 1), 2)
        return Size(norm_reading(norm), norm_colour(norm), bar)


def together(parameters: Sequence[Parameter], scale: Scale) -> Iterator[tuple[int, Size]]:
    """The norm of all their gradients so far, as one vector, at each step that changes it."""
    events = [
        (moment, parameter, moment is parameter.history[-1])
        for parameter in parameters
        for moment in parameter.history
        if moment.state != "pending"
    ]
    events.sort(key=lambda event: event[0].step)
    settled, is_lost = 0.0, False
    growing: dict[Parameter, float] = {}
    unknown: set[Parameter] = set()
    for at, ((step, _, norm), parameter, is_last) in enumerate(events, 1):
        growing.pop(parameter, None)
        unknown.discard(parameter)
        if norm is None:
            unknown.add(parameter)
            is_lost = is_lost or is_last
        elif is_last:
            settled = math.hypot(settled, norm)
        else:
            growing[parameter] = norm
        if at < len(events) and events[at][0].step == step:
            continue
        total = math.hypot(settled, *growing.values())
        is_known = not (unknown and math.isfinite(total))
        yield step, scale.size(total if is_known else None, NOT_KEPT if is_lost else "partial")


def changes(timeline: Iterable[tuple[int, Content]]) -> list[tuple[int, Content]]:
    """The last entry of each step, unless it reads as the one before."""
    found: list[tuple[int, Content]] = []
    for step, content in dict(timeline).items():
        if not found or found[-1][1] != content:
            found.append((step, content))
    return found
