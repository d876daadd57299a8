"""Probabilities given to a loss that makes them itself."""

from __future__ import annotations

from adept.diagnosis.case import Case
from adept.diagnosis.wording import located
from adept.records.findings import Evidence, Report, report
from adept.records.ops import Role
from adept.records.tables import Call


def find_non_logits(case: Case) -> list[Report]:
    found: dict[object, Report] = {}
    for call in case.with_role(Role.TAKES_LOGITS):
        activation = "softmax" if call.op.is_a(Role.SOFTMAX) else "sigmoid"
        maker = case.record.makers.get(call.inputs[0])
        while maker is not None and maker.op.is_a(Role.VIEW):
            maker = case.record.makers.get(maker.inputs[0])
        if maker in case.step_of and maker.op.name == activation and maker.site not in found:
            found[maker.site] = _describe(case, maker, call)
    return list(found.values())


def _describe(case: Case, activation: Call, loss: Call) -> Report:
    op, source = activation.op.name, case.source(activation.site)
    values = [activation.outputs[0], loss.outputs[0]]
    evidence = Evidence(
        f"{op} is applied twice",
        f"{loss.op.name} takes logits and applies {op} itself, but gets the result of {op}"
        f"{located(source)}. That weakens the gradient and keeps the loss from nearing 0, so leave "
        f"this {op} out.",
        case.step_of[activation],
        values,
    )
    return report("not_logits", evidence, op=op, source=source, names=case.names(values[:1]))
