"""Layers in a plain list or dict, which get gradients that no optimizer is told about."""

from __future__ import annotations

from adept.diagnosis.case import Case
from adept.diagnosis.wording import counted
from adept.records.facts import Container, LooseItem
from adept.records.findings import Evidence, Report, report
from adept.records.tables import Value


def find_unregistered(case: Case) -> list[Report]:
    facts = case.facts
    models = facts.called if facts.model is None else [facts.model]
    strays = {leaf.key: leaf for leaf in case.leaves if leaf.key not in facts.optimized}
    for model in models:
        for _, parameter in model.parameters:
            strays.pop(parameter.key, None)
    reports = []
    for container in (each for model in models for each in model.containers):
        names, values = [], []
        for item in (each for each in container.items if not _is_borrowed(each, container)):
            for name, parameter in item.parameters:
                tensor = parameter.tensor
                if tensor is not None and tensor in strays and not tensor.was_updated:
                    names.append(name)
                    values.append(strays.pop(parameter.key))
        if names:
            reports.append(_describe(case, container, names, values))
    return reports


def _is_borrowed(item: LooseItem, container: Container) -> bool:
    """A list is also the way to use an outer module, another's part or a fixed network."""
    is_fixed = container.owner_is_training and not item.is_training
    return is_fixed or item.is_registered or item.holds_owner


def _describe(case: Case, held: Container, names: list[str], values: list[Value]) -> Report:
    holds = "Module" if any(item.is_module for item in held.items) else "Parameter"
    container = f"nn.{holds}{'Dict' if held.is_mapping else 'List'}"
    source = case.source(values[0].tensor.site if values[0].tensor else None)
    evidence = Evidence(
        f"{counted(len(names), 'parameter')} {'is' if len(names) == 1 else 'are'} not registered",
        f"{held.owner}.{held.attribute} is a plain {held.kind}, so what it holds "
        "gets gradients but is missing from .parameters(), and an optimizer made from those "
        f"never updates it. Use {container}, or freeze what should not learn.",
        values=values,
    )
    return report("unregistered", evidence, source=source, names=names)
