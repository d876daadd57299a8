"""A tensor that leaves a device only to come back."""

from __future__ import annotations

from typing import NamedTuple

from adept.diagnosis.case import PRODUCTS, Case
from adept.diagnosis.wording import counted, located
from adept.records.findings import Evidence, Report, report
from adept.records.ops import Role
from adept.records.tables import Call, Value


class Stay(NamedTuple):
    """How a value came to its device, and the most that has been done to it there."""

    work: int
    arrival: Call


_NOTHING, _LIGHT, _LAYER = range(3)


def find_round_trips(case: Case) -> list[Report]:
    if len(case.by_op.get("transfer", ())) < 2:
        return []
    stays: dict[Value, Stay] = {}
    trips: list[tuple[Call, Call]] = []
    for call in case.record.calls:
        before = [stays[value] for value in call.tensors() if value in stays]
        if call.op.is_a(Role.TRANSFER):
            if before and _is_needless(before[0], call):
                trips.append((before[0].arrival, call))
            stays[call.outputs[0]] = Stay(_NOTHING, call)
        elif before:
            work = max(_LAYER if call.op.name in PRODUCTS else _LIGHT, *(s.work for s in before))
            latest = max((stay.arrival for stay in before), key=lambda each: each.order)
            stays.update(dict.fromkeys(call.results, Stay(work, latest)))
    return [_describe(case, trips)] if trips else []


def _is_needless(stay: Stay, back: Call) -> bool:
    home, away = stay.arrival.inputs[0].device, back.inputs[0].device
    if back.outputs[0].device != home:
        return False
    if home.type == "cpu":  # visiting a GPU to compute is what it is for
        return stay.work == _NOTHING
    return away.type == "cpu" or stay.work < _LAYER  # a model may be split over GPUs


def _describe(case: Case, trips: list[tuple[Call, Call]]) -> Report:
    # Of cpu, gpu, cpu, gpu, the visit to the CPU is the mistake.
    out, back = next((trip for trip in trips if trip[1].inputs[0].device.type == "cpu"), trips[0])
    value, source = out.inputs[0], case.source(out.site)
    home, away = value.device, out.outputs[0].device
    more = f", one of {counted(len(trips), 'round trip')}" if len(trips) > 1 else ""
    evidence = Evidence(
        "A tensor goes back and forth",
        f"{case.name(value)} moves from {home} to {away}{located(source)} and returns"
        f"{located(case.source(back.site))}{more}. Each copy makes the GPU wait, in backward too, "
        f"so keep it on {home}.",
        case.step_of.get(out),
        [out.outputs[0], back.outputs[0], value],
    )
    names = case.names([trip[0].inputs[0] for trip in trips])
    return report("transfer", evidence, op="transfer", source=source, names=names)
