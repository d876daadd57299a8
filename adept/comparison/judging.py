"""Whether one pair of tensors differs by more than rounding, given what the two come from."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from adept.comparison.aligning import Alignment
from adept.comparison.arguments import differing_numbers, has_rounded_number
from adept.comparison.gaps import Gap, between, differences, epsilon, gap_of
from adept.comparison.sides import Side, size
from adept.comparison.trials import Knowledge, Outcome, Stretch, Trial, check_record
from adept.records.ops import Role
from adept.records.tables import Value

JUMP = 4  # times the gap that came in; up to that, calls that are alike need no second look
_UNCHECKED = 16  # likewise, for what cannot be run again
_SINGLE = float(np.finfo(np.float32).eps)


class Tolerance(NamedTuple):
    rtol: float
    atol: float


class Parting(NamedTuple):
    """A pair that differs, and the calls that gave it its numbers."""

    a: Stretch
    b: Stretch
    gap: Gap
    outcome: Outcome | None = None
    wrong: Side | None = None  # one whose record is not what its own calls give
    is_final: bool = False  # even if what follows agrees


class Judge:
    """Its methods give None for a pair that agrees.

    `noise` is the relative gap that rounding had made before. `suspect` is that of an earlier pair
    within the stretches, which they are to clear.
    """

    def __init__(
        self, aligned: Alignment, gaps: Mapping[Value, Gap], known: Sequence[Knowledge]
    ) -> None:
        self._aligned, self._gaps, self._known = aligned, gaps, known
        self._leaves = leaves = {*aligned.a.leaves, *aligned.b.leaves}
        self._has_one_precision = len({x.dtype for x in leaves if epsilon(x.dtype)}) < 2

    def within(self, pair: Parting, tolerance: Tolerance, is_alike: bool) -> Parting | None:
        """By the user's tolerance."""
        (rtol, atol), (a, b, gap, *_) = tolerance, pair
        if 0 < gap.distance < math.inf and a.recorded is not None and b.recorded is not None:
            x, y = a.recorded.astype(np.float64), b.recorded
            allowed = atol + rtol * np.nan_to_num(np.abs(x)).reshape(y.shape)
            is_close = bool((np.abs(differences(x, y)) <= allowed).all())
        else:
            is_close = gap.distance <= atol * math.sqrt(size(b.target)) + rtol * gap.norm
        return None if is_close else pair._replace(is_final=is_alike)

    def up_to_rounding(
        self, pair: Parting, noise: float, is_alike: bool, suspect: float | None
    ) -> Parting | None:
        a, b, gap, *_ = pair
        if gap.distance == 0 and (suspect is None or size(b.target) > 1):
            return None
        if not (a.calls or b.calls or a.hooked or b.hooked):
            return _of_starts(pair, noise)
        is_calm = gap.relative <= JUMP * noise
        if suspect is None:
            if _is_hooked(a) != _is_hooked(b) and a.ops == b.ops:
                return pair  # however little the hook changes
            is_users = any(own.hooked or _is_custom(own) for own in (a, b))
            # Built-in ops that compute the same have the same derivative.
            if is_calm and (is_alike or (b.backward and not is_users)):
                return None
            for own in (b, a) if is_alike else ():
                if (outcome := check_record(own)) is not None and outcome.differs:
                    is_final = outcome.gap.distance < math.inf  # a mask may overflow harmlessly
                    return Parting(a, b, gap, outcome, own.side, is_final)
        if (suspect is None or not is_alike) and (outcome := self._try(a, b, noise, suspect)):
            is_apart = outcome.differs or gap.distance == math.inf
            return pair._replace(outcome=outcome) if is_apart else None
        if suspect is not None:
            vanishes = suspect > max(0.1, 30 * gap.relative) and size(b.target) > 1
            return None if is_calm and vanishes else pair
        return pair if self._is_beyond_rounding(pair, noise, is_alike) else None

    def _has_other_numbers(self, b: Stretch) -> bool:
        return any(differing_numbers(self._aligned.partners.get(call), call) for call in b.calls)

    def _try(self, a: Stretch, b: Stretch, noise: float, suspect: float | None) -> Outcome | None:
        rounding = max(a.rounding, b.rounding)
        floor = 2e-8 if rounding >= _SINGLE else 1e-11  # constants are written to so many digits
        if any(map(has_rounded_number, (*a.calls, *b.calls))):
            floor = _UNCHECKED * noise
        elif self._has_other_numbers(b):
            floor = 1e-13
        most = math.inf
        if suspect is not None:
            # A real difference may fade, but one that a refactoring makes vanishes at once.
            floor = max(min(floor, suspect / 1e5), 1e-13)
            most = suspect / (8 if noise > 1e-4 else 1000)

        def doubt(value: Value, backward: bool) -> float:
            is_weight = value.is_member or (value.requires_grad and value in self._leaves)
            is_copied = is_weight and self._has_one_precision and not backward
            return 0.0 if is_copied else max(self._known[backward].noise.get(value, 0.0), rounding)

        outcome = Trial(a, b, self._known, doubt, floor).run(most)
        is_fading = outcome is not None and outcome.gap.relative > max(most, floor)
        return outcome._replace(allowed=0.0) if outcome and is_fading else outcome

    def _is_beyond_rounding(self, pair: Parting, noise: float, is_alike: bool) -> bool:
        """By the recorded numbers alone, for calls that cannot be run again."""
        a, b, gap, *_ = pair
        if self._has_other_numbers(b):
            return True
        noise = max(noise, a.worst_rounding, b.worst_rounding)
        is_constant = not ((a.calls and b.calls) or b.backward)  # in one, of unknown history
        allowed = noise * _UNCHECKED * (_UNCHECKED if is_constant else 1)
        if gap.relative <= min(allowed, 0.5):
            return False
        # A sum that cancels has the error of its terms.
        terms = (self._gaps[x].norm for x in b.ends if x in self._gaps and not x.is_member)
        lost = allowed * max(terms, default=0.0)
        if is_alike and not _is_custom(b):  # an index may jump, and so may relu's derivative
            is_kink = b.backward and gap.relative < _UNCHECKED * math.sqrt(noise)
            return gap.distance > lost and epsilon(b.target.dtype) > 0 and not is_kink
        return gap.norm > lost


def _of_starts(pair: Parting, noise: float) -> Parting | None:
    """Inputs or seeds. One wrong element of a large weight would not show in the norm."""
    a, b, gap, *_ = pair
    x, y, allowed = a.recorded, b.recorded, noise * (2 if noise > _SINGLE else 32)
    if gap.relative <= allowed:
        if x is None or y is None:
            return None
        peak = np.abs(y[np.isfinite(y)], dtype=np.float64).max(initial=0.0)
        if np.abs(differences(x, y)).max() <= allowed * peak:
            return None
    # Another weight counts even if nothing uses that part; but a port may store its transpose.
    names = {own.side.record.title(own.target) for own in (a, b)}
    is_weight = a.target.requires_grad and b.target.requires_grad and not b.backward
    is_final = is_weight and len(names) == 1 and a.target.shape == b.target.shape
    is_turned = (
        x is not None and y is not None and between(x.T, y).relative <= allowed < gap.relative
    )
    return pair._replace(is_final=is_final and not is_turned)


def _is_custom(own: Stretch) -> bool:
    return any(call.op.is_a(Role.CUSTOM) for call in own.calls)


def _is_hooked(own: Stretch) -> bool:
    changes = (change for value in own.hooked for change in own.side.flow.changes[value])
    gaps = (gap_of(change.before, change.after) for change in changes)
    return any(gap is not None and gap.distance > 0 for gap in gaps)
