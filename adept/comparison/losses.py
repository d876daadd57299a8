"""Finding the op that turns rounding into a large error."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from adept.comparison.difference import Twins, reading
from adept.comparison.gaps import Gap
from adept.comparison.wording import place
from adept.records.passes import Pass
from adept.records.rounding import TF32_EPS
from adept.records.tables import Call, Value

_STEEP = 10  # times the error that came in

Spot = tuple[Value, bool]  # a value, or with True its gradient


class Loss(NamedTuple):
    """Of precision."""

    call: Call
    value: Value
    backward: bool
    before: float  # the relative error of what went in, or else the dtype's own
    after: Gap
    is_serious: bool  # whether it spoils the root, or a leaf's gradient

    @property
    def what(self) -> str:
        return f"{'the derivative of ' * self.backward}{self.call.op.name}{place(self.call)}"

    @property
    def words(self) -> str:
        if self.after.distance == math.inf:
            return f"{self.what} gives an inf or NaN in only one of the two"
        before = reading(Gap(self.before, 1.0))
        words = f"{self.what} turns a relative error of {before} into {reading(self.after)}"
        is_gradual = self.is_serious and self.after.relative < _STEEP * self.before
        return words + ". No op does worse: the error builds up over many" * is_gradual


def with_tf32(rounding: float, products: Iterable[Call], values: Mapping[Value, Twins]) -> float:
    """`rounding`, or TF32's if the gap jumps to about that at one of these calls."""

    def gap(tensors: Iterable[Value]) -> float:
        return max((values[x].gap.relative for x in tensors if x in values), default=0.0)

    for call in products:
        if _STEEP * max(gap(call.tensors()), TF32_EPS / 1000) < gap(call.results) < 4 * TF32_EPS:
            return max(rounding, TF32_EPS)
    return rounding


def worst_loss(
    record: Pass,
    values: Mapping[Value, Twins],
    gradients: Mapping[Value, Twins],
    rounding: float,
) -> Loss | None:
    """The call that multiplies the error most, on the way to the worst outcome."""

    def error(spot: Spot) -> float:
        twins = (gradients if spot[1] else values).get(spot[0])
        return 0.0 if twins is None else twins.gap.relative

    def causes(spot: Spot) -> Iterator[tuple[Call, Spot]]:
        value, backward = spot
        arrivals = record.flow.arrivals.get(value, ())
        for call in [x.call for x in arrivals] if backward else [record.makers.get(value)]:
            if call is not None:
                yield from ((call, (x, True)) for x in call.results if backward)
                is_linear = backward and call.op.name in ("add", "sub", "sum", "mean")
                yield from ((call, (x, False)) for x in call.tensors() if not is_linear)

    def trace(spot: Spot, limit: float) -> Loss | None:
        worst, most, is_serious = None, 0.0, error(spot) > limit
        while error(spot) and (found := max(causes(spot), key=lambda x: error(x[1]), default=None)):
            before = max(error(found[1]), rounding)
            if before < math.inf and error(spot) / before >= most:
                gap = (gradients if spot[1] else values)[spot[0]].gap
                worst, most = Loss(found[0], *spot, before, gap, is_serious), error(spot) / before
            spot = found[1]
        return worst

    # A gradient that should be 0, as for a bias before a batch norm, is nothing but rounding.
    leaves = {x: each.gap for x, each in gradients.items() if x not in record.makers}
    total = math.hypot(*(gap.norm for gap in leaves.values()))
    felt = [(x, True) for x, gap in leaves.items() if gap.distance > 16 * rounding * total]
    limit = min(1000 * rounding, 0.05)
    found = [trace(max(((x, False) for x in record.roots), key=error), limit)]
    if felt and (loss := trace(max(felt, key=error), limit)):
        # An input that rounds to the other side of relu's kink changes a gradient a little.
        is_kink = loss.backward and error(max(felt, key=error)) < min(30 * math.sqrt(rounding), 0.5)
        found.append(loss._replace(is_serious=loss.is_serious and not is_kink))
    return max(
        filter(None, found),
        key=lambda loss: (
            loss.is_serious,
            not loss.backward or not loss.is_serious,
            loss.after.relative / loss.before,
        ),
        default=None,
    )
