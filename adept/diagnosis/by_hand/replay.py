"""The backward pass again, going on from someone's own gradients by the true derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.diagnosis.by_hand.shares import Share, on_host, pushed_back, recorded_share, summed_to
from adept.diagnosis.by_hand.tolerance import largest
from adept.records.ops import Role
from adept.records.passes import Pass
from adept.records.tables import Arrival, Call, StepRecord, Value

_SAMPLES = 3
# Their slopes are differences such as 1 - y², which keep the rounding of 1 however small they get.
_SATURATING = ("sigmoid", "tanh")
_OF_ONE_ROUNDING = 1 / 32


class Belief(NamedTuple):
    """A gradient that follows from wrong ones."""

    gradient: HostArray | None  # None if that cannot be worked out
    culprits: frozenset[Value]


class Replay:
    """It also sends back random errors as large as each share. Where terms cancel, as for a bias
    before a batch norm, those do not, and so they tell how much of a gradient is rounding.
    """

    def __init__(self, record: Pass) -> None:
        self._record, self._flow, self._done = record, record.flow, 0
        self._random = np.random.default_rng(0)
        self._adopted: dict[Value, Belief] = {}
        self._spoiled: dict[Value, dict[tuple[int, int], tuple[Belief, HostArray | None]]] = {}
        self._errors: dict[Value, list[HostArray]] = {}

    def run_to(self, step: int) -> None:
        for each in self._flow.steps[self._done : step]:
            self._step(each)
        self._done = max(self._done, step)

    def adopt(self, value: Value, belief: Belief) -> None:
        """Go on from this gradient; with no culprits, from the true one."""
        self._adopted[value] = belief

    def terms(self, value: Value) -> float:
        """How large the terms are that went into a gradient."""
        return max(map(largest, self._errors.get(value, ())), default=0.0)

    def culprits(self, value: Value) -> frozenset[Value]:
        spoiled = self._spoiled.get(value, {}).values()
        return frozenset().union(*(belief.culprits for belief, _ in spoiled))

    def shares(self, value: Value) -> list[Share] | None:
        """As they follow from the adopted gradients, or None if that cannot be worked out."""
        spoiled, shares = self._spoiled.get(value, {}), []
        for arrival in self._flow.arrivals[value]:
            if found := spoiled.get((arrival.step, arrival.position)):
                amount = found[0].gradient
                shares.append(None if amount is None else Share(arrival, amount, found[1]))
            else:
                shares.append(recorded_share(self._record, arrival))
        known = [share for share in shares if share is not None]
        try:
            np.broadcast_shapes(*{share.amount.shape for share in known})
        except ValueError:
            return None
        return known if len(known) == len(shares) and value not in self._flow.changes else None

    def _belief(self, value: Value) -> Belief | None:
        """None if it is the true gradient."""
        belief = self._adopted.pop(value, None)
        if belief is None and (culprits := self.culprits(value)):
            shares = self.shares(value)
            total = None if shares is None else np.asarray(sum(each.amount for each in shares))
            belief = Belief(total, culprits)
        self._spoiled.pop(value, None)
        return belief if belief and belief.culprits else None

    def _step(self, step: StepRecord) -> None:
        results = step.call.results
        beliefs = [self._belief(value) for value in results]
        culprits = frozenset().union(*(each.culprits for each in beliefs if each))
        true = [on_host(data.placed()) if data else None for data in step.upstream[: len(results)]]
        upstreams = [belief.gradient if belief else own for belief, own in zip(beliefs, true)]
        is_known = all(u is not None for u, came in zip(upstreams, step.upstream) if came)
        errors = [self._errors.pop(value, [None] * _SAMPLES) for value in results]
        for arrival in step.sent:
            value = step.call.inputs[arrival.position]
            share = pushed_back(self._record, arrival, upstreams) if is_known else None
            if culprits:
                amount = None if share is None else _fitted(share, arrival, value)
                spoiled = Belief(amount, culprits), upstreams[0] if len(results) == 1 else None
                self._spoiled.setdefault(value, {})[arrival.step, arrival.position] = spoiled
            if share is None or share.shape != arrival.shape:
                share = on_host(arrival.gradient.placed())
            if share is not None:
                size = np.abs(share) + _inner_terms(step.call, true[0])
                self._send_errors(arrival, value, size, list(zip(*errors)))

    def _send_errors(
        self,
        arrival: Arrival,
        value: Value,
        size: HostArray,
        samples: Sequence[Sequence[HostArray | None]],
    ) -> None:
        totals = self._errors.setdefault(value, [np.zeros(value.shape)] * _SAMPLES)
        for at, upstreams in enumerate(samples):
            carried = pushed_back(self._record, arrival, upstreams)
            for error in (size * self._random.standard_normal(size.shape), carried):
                if error is not None and error.shape in (arrival.shape, value.shape):
                    finite = np.where(np.isfinite(error), error, 0)
                    totals[at] = totals[at] + summed_to(finite, value.shape)


def _fitted(share: HostArray, arrival: Arrival, value: Value) -> HostArray:
    """A share that has the wrong shape because its upstream had keeps it."""
    return summed_to(share, value.shape) if share.shape == arrival.shape else share


def _inner_terms(call: Call, upstream: HostArray | None) -> HostArray | float:
    if upstream is not None and call.op.name in _SATURATING:
        return _OF_ONE_ROUNDING * np.abs(upstream)
    if upstream is not None and call.op.is_a(Role.TAKES_LOGITS):  # probabilities less targets
        rows = call.inputs[0].shape[0] if len(call.inputs[0].shape) > 1 else 1
        return _OF_ONE_ROUNDING * largest(upstream) / max(rows, 1)
    return 0.0
