"""Layers in a plain list or dict, which get gradients that no optimizer is told about."""

from __future__ import annotations

from collections.abc import Iterator

from adept.diagnosis.case import Case
from adept.diagnosis.cuts import key_of
from adept.diagnosis.finding import Evidence, Report, report
from adept.diagnosis.wording import counted
from adept.graph.values import GradientKey, Value
from adept.nn.modules.module import Module
from adept.nn.parameter import Parameter


def find_unregistered(case: Case) -> list[Report]:
    models = case.called_models if case.model is None else [case.model]
    strays: dict[GradientKey, Value] = {key_of(leaf): leaf for leaf in case.leaves}
    for model in models:
        for parameter in model.parameters():
            strays.pop(parameter._identity(), None)
    if not any(
        leaf.identity and type(leaf.identity.tensor()) is Parameter for leaf in strays.values()
    ):
        return []
    reports = []
    for module in (module for model in models for module in model.modules()):
        for attribute, held in vars(module).items():
            names, values = [], []
            for name, parameter in _parameters_in(module, attribute, held):
                if parameter._identity() in strays:
                    names.append(name)
                    values.append(strays.pop(parameter._identity()))
            if names:
                reports.append(_describe(case, module, attribute, names, values))
    return reports


def _parameters_in(owner: Module, attribute: str, held: object) -> Iterator[tuple[str, Parameter]]:
    if not isinstance(held, list | tuple | dict):
        return
    for key, item in held.items() if isinstance(held, dict) else enumerate(held):
        # A list is also the way to refer back to an outer module without registering it.
        if isinstance(item, Module) and owner not in item.modules():
            yield from item.named_parameters(f"{attribute}[{key!r}]")
        elif isinstance(item, Parameter):
            yield f"{attribute}[{key!r}]", item


def _describe(
    case: Case, module: Module, attribute: str, names: list[str], values: list[Value]
) -> Report:
    held = getattr(module, attribute)
    items = held.values() if isinstance(held, dict) else held
    holds = "Module" if any(isinstance(item, Module) for item in items) else "Parameter"
    container = f"nn.{holds}{'Dict' if isinstance(held, dict) else 'List'}"
    source = case.source(values[0].identity.site if values[0].identity else None)
    evidence = Evidence(
        f"{counted(len(names), 'parameter')} {'is' if len(names) == 1 else 'are'} not registered",
        f"{type(module).__name__}.{attribute} is a plain {type(held).__name__}, so what it holds "
        "gets gradients but is missing from .parameters(), and an optimizer made from those "
        f"never updates it. Use {container}.",
        values=values,
    )
    return report("unregistered", evidence, source=source, names=names)
