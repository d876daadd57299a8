"""Following an inf or NaN in the forward pass back to where it was born."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from adept.backend.base import Array
from adept.diagnosis.case import Case
from adept.graph.node import Call
from adept.graph.values import NOT_KEPT, Deferred, Held, Value, fetch
from adept.tracing.looking.measure import norms
from adept.tracing.looking.snapshot import tensors_of

_MOST_HISTORY = 5000  # ops beyond the picture


class Origin(NamedTuple):
    value: Value  # the first to hold it
    call: Call | None  # None if no op is known to have made the value
    turned: Call | None  # where an inf became NaN
    path: list[Value]  # from `value` on
    is_certain: bool  # false if what went into the call was not kept


class ForwardValues:
    """The numbers of the forward pass. Those that nobody kept are computed again if possible."""

    def __init__(self, case: Case) -> None:
        self._case = case
        snapshot = case.snapshot
        self._held: dict[Value, Held] = {value: snapshot.held(value) for value in snapshot.values}
        self._add_history()
        for call in snapshot.calls:
            if any(self._held[value] is NOT_KEPT for value in call.results):
                self._recompute(call)

    def _add_history(self) -> None:
        snapshot = self._case.snapshot
        queue = [value for value in snapshot.values if value not in snapshot.makers]
        limit = len(queue) + _MOST_HISTORY
        for value in queue:
            record = snapshot.origin(value)
            if record is not None and len(queue) < limit:
                for operand, held in zip(record.call.inputs, record.held):
                    if isinstance(operand, Value) and operand not in self._held:
                        self._held[operand] = held
                        queue.append(operand)

    def _recompute(self, call: Call) -> None:
        if any(self._held[value] is NOT_KEPT for value in tensors_of(call)):
            return
        operands = [self.array(x) if isinstance(x, Value) else x for x in call.inputs]
        try:
            result = next(tensors_of(call)).device._backend.run(call.op.forward, *operands)
        except Exception:  # a custom function has no forward on arrays, and others need casts
            return
        for value, array in zip(call.results, result if type(result) is tuple else [result]):
            if self._held[value] is NOT_KEPT and array.shape == value.shape:
                self._held[value] = array

    def array(self, value: Value) -> Array | None:
        return fetch(self._held.get(value))

    @functools.cached_property
    def _norms(self) -> dict[Value, float | None]:
        plain = {v: held for v, held in self._held.items() if not isinstance(held, Deferred)}
        floats = {v: (held, v.device) for v, held in plain.items() if v.array_dtype.kind == "f"}
        return dict(zip(floats, norms(list(floats.values())).tolist()))

    def norm(self, value: Value) -> float | None:
        """None if the numbers are not to be had."""
        if value.array_dtype.kind != "f":
            return 0.0
        if value not in self._norms:
            array = self.array(value)
            self._norms[value] = None if array is None else float(norms([(array, value.device)])[0])
        return self._norms[value]

    def is_bad(self, value: Value) -> bool:
        return is_non_finite(self.norm(value))

    def origins(self, starts: list[Value]) -> list[Origin]:
        """Where the infs and NaNs in `starts` come from, earliest first.

        The search ends at any finite value, so one that was masked out is never reached.
        """
        onward: dict[Value, Value | None] = dict.fromkeys(starts)
        queue = list(onward)
        for value in queue:
            for suspect in self._suspects(value):
                if suspect not in onward:
                    onward[suspect] = value
                    queue.append(suspect)
        # A value that was not kept is only a way through to one that is known to be bad.
        tainted: set[Value] = set()
        found: dict[object, Origin] = {}
        for value in sorted(queue, key=self._order):
            suspects = self._suspects(value)
            if any(suspect in tainted for suspect in suspects):
                tainted.add(value)
            elif self.is_bad(value):
                tainted.add(value)
                call = self._maker(value)
                key = value if call is None else (call.site, call.op.name)
                if key not in found:
                    path = _path(value, onward)
                    found[key] = Origin(value, call, self._turn(path), path, not suspects)
        return list(found.values())

    def _maker(self, value: Value) -> Call | None:
        call = self._case.maker(value)
        return call if call and all(x in self._held for x in tensors_of(call)) else None

    def _order(self, value: Value) -> int:
        call = self._maker(value)
        return -1 if call is None else call.order

    def _suspects(self, value: Value) -> list[Value]:
        call = self._maker(value)
        inputs = {} if call is None else {x: self.norm(x) for x in tensors_of(call)}
        with_nan = [x for x, norm in inputs.items() if _is_nan(norm)]
        if with_nan and self.norm(value) != math.inf:
            return with_nan
        return [x for x, norm in inputs.items() if norm is None or math.isinf(norm)]

    def _turn(self, path: list[Value]) -> Call | None:
        first = next((value for value in path if _is_nan(self.norm(value))), path[0])
        return None if first is path[0] else self._maker(first)


def _path(value: Value, onward: dict[Value, Value | None]) -> list[Value]:
    path = [value]
    while (following := onward[path[-1]]) is not None:
        path.append(following)
    return path


def _is_nan(norm: float | None) -> bool:
    return norm is not None and math.isnan(norm)


def is_non_finite(x: Any) -> bool:
    return isinstance(x, float) and not math.isfinite(x)
