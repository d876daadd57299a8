"""The op of a call that stands for several."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adept.records.ops import OpInfo
from adept.records.tables import Call, StepRecord, Value


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class LineOp(OpInfo):
    label: str  # what it is called as a function, if it is too long to write out
    operands: Sequence[Value]  # each tensor from outside, once
    calls: Sequence[Call]  # in forward order; the last gives the results
    steps: Sequence[StepRecord]  # theirs in the real pass, in backward order
    write_formula: Callable[[LineOp, int], str]

    def formula(self, position: int) -> str:
        return self.write_formula(self, position)


def real_calls(call: Call) -> Sequence[Call]:
    return call.op.calls if isinstance(call.op, LineOp) else [call]
