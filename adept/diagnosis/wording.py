"""Phrases that the findings share."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from adept.records.loops import Turn
from adept.records.sources import Source
from adept.records.tables import Call


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    """Such as "a and b", or "a, b and 7 more"."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def number(x: float) -> str:
    return "NaN" if math.isnan(x) else f"{x + 0.0:.3g}"  # adding 0 turns -0 into 0


def element(name: str, index: Sequence[int]) -> str:
    """Such as "h[1, 2]" or "(a - b)[0]"."""
    if not index:
        return name
    outside = re.sub(r"[(\[].*?[)\]]", "", name)
    return f"({name}){list(index)}" if re.search(r"[^\w.…]", outside) else f"{name}{list(index)}"


def doer(call: Call) -> str:
    """The op; or the built-in layer that it is a small part of, as users know only that."""
    kind = getattr(call.scope.label, "kind", "")
    return kind if kind in ("RNN", "GRU", "LSTM", "MultiheadAttention") else call.op.name


def located(source: Source | None) -> str:
    return "" if source is None else f" at {source}"


def in_turn(call: Call | None, calls: Sequence[Call]) -> str:
    """A sentence on which turn a call is in, of the loops that go round again in `calls`."""
    if call is None or call.turn is None:
        return ""
    every = {turn for own in {each.turn for each in calls} for turn in _outwards(own)}
    counts = Counter(loop for loop, _ in every)
    places = [
        f"{'about ' * loop.is_guess}the {_ordinal(number)} turn of "
        + (f'"{loop.header}"' if loop.header else "a loop")
        for loop, number in _outwards(call.turn)
        if counts[loop] > 1
    ]
    return f" That is in {', in '.join(places)}." if places else ""


def _outwards(turn: Turn | None) -> Iterator[Turn]:
    while turn is not None:
        yield turn
        turn = turn[0].within


def _ordinal(n: int) -> str:
    return f"{n}{'th' if 11 <= n % 100 <= 13 else {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')}"
