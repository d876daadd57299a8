"""Names such as "∂out/∂w" for the tensors that an earlier backward pass computed."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Iterator

from adept.graph.node import Call
from adept.graph.values import NOT_KEPT, Value
from adept.ops.pointwise.arithmetic import Add
from adept.tracing.looking.snapshot import Snapshot
from adept.tracing.naming.namer import Namer
from adept.tracing.naming.phrases import grouped, shorten
from adept.tracing.recording.records import PassRecord


def gradient_names(snapshot: Snapshot) -> dict[Value, str]:
    """A pass's gradients are recognised by their arrays, which its record shares with its ops."""
    by_array: dict[int, tuple[str, int, int]] = {}  # the name; how many parts it is, of how many
    for backward in _passes_inside(snapshot):
        namer = Namer([step.call for step in backward.steps], snapshot.namer.variables)
        root = _operand(namer, backward.roots[0]) if len(backward.roots) == 1 else "L"
        arrivals = [*zip(backward.roots, backward.seeds)]
        arrivals += [
            (s.call.inputs[x.position], x.gradient) for s in backward.steps for x in s.sent
        ]
        parts = Counter(value for value, _ in arrivals)
        for value, array in arrivals:
            by_array.setdefault(id(array), (f"∂{root}/∂{_operand(namer, value)}", 1, parts[value]))
    by_array.pop(id(NOT_KEPT), None)
    if not by_array:
        return {}
    found = {
        v: by_array[id(snapshot.held(v))]
        for v in snapshot.values
        if id(snapshot.held(v)) in by_array
    }
    for call in snapshot.calls:
        if isinstance(call.op, Add) and call.outputs[0] not in found:
            first, second = (found.get(x) if isinstance(x, Value) else None for x in call.inputs)
            if first and second and first[0] == second[0]:
                found[call.outputs[0]] = first[0], first[1] + second[1], first[2]
    return {
        value: name if has == of else f"part of {name}" for value, (name, has, of) in found.items()
    }


def pass_titles(snapshot: Snapshot) -> dict[Call, str]:
    """Such as "grad of u", for each op that an earlier pass ran."""
    titles: dict[Call, str] = {}
    orders = [call.order for call in snapshot.calls]
    for backward in sorted(_passes_inside(snapshot), key=lambda each: each.order):
        namer = Namer([step.call for step in backward.steps], snapshot.namer.variables)
        title = f"grad of {', '.join(shorten(namer.name(root), 18) for root in backward.roots[:2])}"
        at = bisect.bisect(orders, backward.order)
        while at < len(orders) and snapshot.calls[at].site == backward.site:
            titles[snapshot.calls[at]], at = title, at + 1
    return titles


def _operand(namer: Namer, value: Value) -> str:
    return grouped(shorten(namer.name(value), 18))


def _passes_inside(snapshot: Snapshot) -> Iterator[PassRecord]:
    """The passes whose own ops are among the snapshot's. Those have the site of their pass."""
    if not snapshot.calls:
        return
    first, last = snapshot.calls[0].order, snapshot.calls[-1].order
    candidates = []
    for log in snapshot.logs:
        for backward in reversed(log.passes):
            candidates += [backward] * (backward.order < last)
            if backward.order < first:
                break
    sites = {call.site for call in snapshot.calls} if candidates else ()
    yield from (backward for backward in candidates if backward.site in sites)
