"""Names such as "∂out/∂w" for the tensors that an earlier backward pass computed."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log
from adept.capturing.naming.namer import Namer
from adept.graph import values as live
from adept.records.data import Data
from adept.records.ops import Role
from adept.records.passes import Pass
from adept.records.phrases import grouped, shorten
from adept.records.tables import Call, Value

if TYPE_CHECKING:
    from adept.capturing.freezer import Freezer


def gradient_names(record: Pass, logs: Sequence[Log], freezer: Freezer) -> dict[Value, str]:
    """A pass's gradients are recognised by their arrays, which its steps share with its ops."""
    by_data: dict[Data, tuple[str, int, int]] = {}  # the name; how many parts it is, of how many
    for backward in _passes_inside(record, logs, freezer):
        namer = _namer(backward, freezer)
        root = _operand(namer, backward.roots[0]) if len(backward.roots) == 1 else "L"
        arrivals = [*zip(backward.roots, backward.seeds)]
        arrivals += [
            (s.call.inputs[x.position], x.gradient) for s in backward.steps for x in s.sent
        ]
        parts = Counter(value for value, _ in arrivals)
        for value, held in arrivals:
            if (data := freezer.known_data(held)) and data not in by_data:
                by_data[data] = f"∂{root}/∂{_operand(namer, value)}", 1, parts[value]
    if not by_data:
        return {}
    found = {value: by_data[value.data] for value in record.values if value.data in by_data}
    for call in record.calls:
        is_sum = call.op.name == "add" and not call.op.is_a(Role.CUSTOM)
        if is_sum and call.outputs[0] not in found:
            first, second = (found.get(x) if isinstance(x, Value) else None for x in call.inputs)
            if first and second and first[0] == second[0]:
                found[call.outputs[0]] = first[0], first[1] + second[1], first[2]
    return {
        value: name if has == of else f"part of {name}" for value, (name, has, of) in found.items()
    }


def pass_titles(record: Pass, logs: Sequence[Log], freezer: Freezer) -> dict[Call, str]:
    """Such as "grad of u", for each op that an earlier pass ran."""
    titles: dict[Call, str] = {}
    calls = record.calls
    for backward in sorted(_passes_inside(record, logs, freezer), key=lambda each: each.order):
        namer, site = _namer(backward, freezer), freezer.site(backward.site)
        title = f"grad of {', '.join(shorten(namer.name(root), 18) for root in backward.roots[:2])}"
        at = bisect.bisect(calls, backward.order, key=lambda call: call.order)
        while at < len(calls) and calls[at].site is site:
            titles[calls[at]], at = title, at + 1
    return titles


def _namer(backward: LoggedPass, freezer: Freezer) -> Namer:
    return Namer([step.call for step in backward.steps], freezer.namer.variables)


def _operand(namer: Namer, value: live.Value) -> str:
    return grouped(shorten(namer.name(value), 18))


def _passes_inside(record: Pass, logs: Sequence[Log], freezer: Freezer) -> Iterator[LoggedPass]:
    """The passes whose own ops are among the record's. Those have the site of their pass."""
    if not record.calls:
        return
    first, last = record.calls[0].order, record.calls[-1].order
    candidates = []
    for log in logs:
        for backward in reversed(log.passes):
            candidates += [backward] * (backward.order < last)
            if backward.order < first:
                break
    sites = {call.site for call in record.calls} if candidates else ()
    yield from (backward for backward in candidates if freezer.site(backward.site) in sites)
