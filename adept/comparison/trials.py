"""Whether a stretch of calls does the same in both passes.

Rounding grows along a network, so recorded numbers cannot tell. Both stretches are run again from
the same numbers, in float64, and that leaves only what the calls themselves add. How much of it
rounding could explain is found by shaking the numbers that they start from.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.backend.dtypes import is_floating, limits_of
from adept.comparison.gaps import Gap, between, epsilon, on_host
from adept.comparison.replay import Replay
from adept.comparison.sides import Side, computing, size
from adept.records.rounding import TF32_EPS, may_be_tf32
from adept.records.tables import Call, Value

_EXACT = np.dtype(np.float64)
_LEAST_SHAKE = 1e-14
_MARGIN = 8  # times what shaking does
_ULPS = 16  # that an op may be off by, before any long sum

# A tensor's numbers, or with True its gradient's.
Feed = Callable[[Value, bool], HostArray | None]


class Knowledge(NamedTuple):
    """Of the values, or of the gradients, of both passes."""

    agreed: dict[Value, Value]  # a's tensor, for each that agrees with the other pass
    noise: dict[Value, float]  # the relative gap that rounding has made by there


@dataclasses.dataclass
class Stretch:
    """The calls of one pass that give `target` its numbers, from those of the `ends`."""

    side: Side
    target: Value
    calls: Sequence[Call]  # in forward order
    ends: Sequence[Value]
    backward: bool

    @property
    def recorded(self) -> HostArray | None:
        return on_host(self.side.numbers(self.target, self.backward))

    @functools.cached_property
    def tensors(self) -> list[Value]:
        return [self.target, *(x for call in self.calls for x in (*call.tensors(), *call.results))]

    @property
    def ops(self) -> list[str]:
        return [call.op.name for call in computing(self.calls)]

    @functools.cached_property
    def rounding(self) -> float:
        return max(epsilon(value.dtype) for value in self.tensors)

    @property
    def worst_rounding(self) -> float:
        """With TF32, if it may have been used. That excuses a gap, but is not taken for granted."""
        return max(self.rounding, TF32_EPS * any(map(may_be_tf32, self.calls)))

    @property
    def hooked(self) -> list[Value]:
        """Those on the way whose gradient a hook changed."""
        inner = [self.target, *(x for call in self.calls for x in call.results)]
        changes = self.side.flow.changes if self.backward else {}
        return [value for value in inner if value in changes and value not in self.ends]

    def again(self, feed: Feed, is_given: Callable[[Value], bool]) -> HostArray | None:
        """The target's numbers in float64, or None if some call cannot be run."""

        def source(value: Value) -> HostArray | None:
            is_made = value in replay.results and not is_given(value)
            return replay.results[value] if is_made else feed(value, False)

        replay = Replay(self.side.record, _EXACT, source)
        if self.hooked:
            return None
        for call in self.calls:
            is_needed = self.backward or any(x.requires_grad for x in call.results)
            if not replay.forward(call) and (is_needed or self.target in call.results):
                return None
            if not self.backward:
                replay.forget(call)
        if self.backward:
            found = self._back(replay, feed)
        else:
            found = replay.results[self.target] if self.calls else feed(self.target, False)
        return found.T if found is not None and self.target in self.side.transposed else found

    def _back(self, replay: Replay, feed: Feed) -> HostArray | None:
        totals = {value: feed(value, True) for value in self.ends}
        if any(total is None for total in totals.values()):
            return None
        wanted = {self.target, *(x for call in self.calls for x in call.results)} - totals.keys()
        for call in reversed(self.calls):
            upstream = [totals.get(value) for value in call.results]
            for position in self.side.sent_to(call):
                if (value := call.inputs[position]) in wanted:
                    if (share := replay.share(call, position, upstream)) is None:
                        return None
                    with np.errstate(all="ignore"):
                        totals[value] = share + totals.get(value, 0.0)
        return totals.get(self.target, np.zeros(self.target.shape))


class Outcome(NamedTuple):
    gap: Gap  # between what the two give for the same numbers
    allowed: float  # the distance that rounding explains
    arrays: tuple[HostArray, HostArray]

    @property
    def differs(self) -> bool:
        return self.gap.distance > self.allowed


class Trial:
    """`known` is of the values, and then of the gradients.

    `noise` is how far a tensor's recorded numbers may be from the other pass's, relative to their
    norm. `floor` is the relative difference that is not worth reporting.
    """

    def __init__(
        self,
        a: Stretch,
        b: Stretch,
        known: Sequence[Knowledge],
        noise: Callable[[Value, bool], float],
        floor: float,
    ) -> None:
        self._a, self._b, self._known, self._noise, self._floor = a, b, known, noise, floor
        self._random = np.random.default_rng(0)
        ours, theirs = ({self._key(*each): each[0] for each in _starts(x)} for x in (a, b))
        self._shared: dict[object, tuple[Value, Value]] = {
            key: (ours[key], theirs[key]) for key in ours if key and key in theirs
        }

    def _key(self, value: Value, backward: bool) -> tuple[Value, bool] | None:
        twin = self._known[backward].agreed.get(value)
        return None if twin is None else (twin, backward)

    def run(self, most: float) -> Outcome | None:
        """None if neither can be run again, or they start from nothing that they share.

        A relative difference beyond `most` is not put down to rounding.
        """
        if not self._shared:
            return None
        a, b = self._a, self._b
        x, y = self._again(a, b), self._again(b, b)
        if x is not None and y is not None:
            both = ((x, a), (y, b)) * _shakes(y)
            shaken = ((still, self._again(own, b, 0)) for still, own in both)
            return _outcome(x, y, self._floor, most, shaken)
        # One can still be run from the other's numbers, and held against what that recorded.
        runs, fixed = (a, b) if x is not None else (b, a)
        exact, recorded = x if x is not None else self._again(b, a), fixed.recorded
        if exact is None or recorded is None:
            return None
        found = _against_record(fixed, exact, lambda by: self._again(runs, fixed, by))
        return found._replace(arrays=(exact, recorded) if runs is a else (recorded, exact))

    def _again(self, own: Stretch, donor: Stretch, shake: float | None = None) -> HostArray | None:
        """With `shake`, what the two do not share is also shaken by its own noise."""

        def feed(value: Value, backward: bool) -> HostArray | None:
            pair = self._shared.get(self._key(value, backward))
            side, source = (donor.side, pair[donor is self._b]) if pair else (own.side, value)
            array = on_host(side.numbers(source, backward))
            if array is None or shake is None:
                return None if array is None else own.side.turned(value, array)
            by = max(shake, 0.0 if pair else self._noise(value, backward))
            is_exact = not by and value.is_member  # and perhaps very large
            return own.side.turned(value, array if is_exact else _shaken(array, by, self._random))

        return own.again(feed, lambda x: own.backward and self._key(x, False) in self._shared)


def check_record(own: Stretch) -> Outcome | None:
    """What a pass recorded, against what its own calls give for its own numbers."""

    random = np.random.default_rng(0)

    def again(shake: float | None) -> HostArray | None:
        def feed(value: Value, backward: bool) -> HostArray | None:
            array = on_host(own.side.numbers(value, backward))
            if array is None:
                return None
            return own.side.turned(value, array if shake is None else _shaken(array, shake, random))

        return own.again(feed, lambda value: own.backward)

    exact = again(None)
    return None if exact is None or own.recorded is None else _against_record(own, exact, again)


def _starts(own: Stretch) -> list[tuple[Value, bool]]:
    operands = [x for call in own.calls for x in call.tensors()] if own.backward else []
    return [*((x, own.backward) for x in own.ends), *((x, False) for x in operands)]


def _against_record(
    own: Stretch, exact: HostArray, again: Callable[[float], HostArray | None]
) -> Outcome:
    recorded, rounding = own.recorded, own.worst_rounding
    assert recorded is not None
    terms = max(map(size, own.tensors)) / max(recorded.size, 1)  # in a sum, at most
    floor = rounding * (_ULPS + math.sqrt(terms) + math.sqrt(len(own.calls)))
    # A long sum that cancels is off by the rounding of its partial sums, not of its terms.
    by = min(rounding * (1 + math.sqrt(terms) / 4), 0.02)
    shaken = ((exact, again(by)) for _ in range(_shakes(exact)))
    found = _outcome(exact, recorded, min(floor, 0.25), math.inf, shaken)
    # Below its smallest normal number, a dtype has fewer digits.
    tiny = max((limits_of(x.dtype).tiny for x in own.tensors if is_floating(x.dtype)), default=0.0)
    return found._replace(allowed=found.allowed + tiny * math.sqrt(recorded.size))


def _outcome(
    x: HostArray,
    y: HostArray,
    floor: float,
    most: float,
    shaken: Iterator[tuple[HostArray, HostArray | None]],
) -> Outcome:
    """`shaken` has results before and after, which are worked out only if they are needed."""
    gap = between(x, y)
    allowed = floor * gap.norm
    if floor < gap.relative < most:
        moves = [between(still, moved).distance for still, moved in shaken if moved is not None]
        allowed += _MARGIN * sum(filter(math.isfinite, moves))
    return Outcome(gap, allowed, (x, y))


def _shakes(result: HostArray) -> int:
    """By chance, one shake may hardly move a few elements."""
    return 4 if result.size < 16 else 1


def _shaken(array: HostArray, by: float, random: np.random.Generator) -> HostArray:
    if not is_floating(array.dtype):
        return array
    by = max(by, _LEAST_SHAKE)
    factors = np.where(random.integers(0, 2, array.shape, np.bool_), 1 + by, 1 - by)
    with np.errstate(all="ignore"):
        return np.asarray(np.multiply(factors, array.astype(np.float64), out=factors))
