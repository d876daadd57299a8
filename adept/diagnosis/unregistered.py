"""Layers in a plain list or dict, which get gradients that no optimizer is told about."""

from __future__ import annotations

import functools
import gc
from collections.abc import Iterator

from adept.diagnosis.case import Case
from adept.diagnosis.cuts import key_of
from adept.diagnosis.finding import Evidence, Report, report
from adept.diagnosis.wording import counted
from adept.graph.scopes import Place
from adept.graph.values import GradientKey, Value
from adept.nn.modules.module import Module
from adept.nn.parameter import Parameter
from adept.optim.optimizer import Optimizer
from adept.tensors.staleness import was_updated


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
    optimized = functools.cache(_optimized)
    for module in (module for model in models for module in model.modules()):
        for attribute, held in vars(module).items():
            names, values = [], []
            for name, parameter in _parameters_in(module, attribute, held):
                key = parameter._identity()
                if key in strays and not was_updated(parameter) and key not in optimized():
                    names.append(name)
                    values.append(strays.pop(key))
            if names:
                reports.append(_describe(case, module, attribute, names, values))
    return reports


def _parameters_in(owner: Module, attribute: str, held: object) -> Iterator[tuple[str, Parameter]]:
    if not isinstance(held, list | tuple | dict):
        return
    for key, item in held.items() if isinstance(held, dict) else enumerate(held):
        if isinstance(item, Module) and not _is_borrowed(item, owner):
            yield from item.named_parameters(f"{attribute}[{key!r}]")
        elif isinstance(item, Parameter) and not _has_holder(item._identity().place):
            yield f"{attribute}[{key!r}]", item


def _is_borrowed(item: Module, owner: Module) -> bool:
    """A list is also the way to use an outer module, another's part or a fixed network."""
    is_fixed = owner.training and not item.training
    return is_fixed or _has_holder(item._place) or owner in item.modules()


def _has_holder(place: Place | None) -> bool:
    holder = getattr(place and place.parent, "module", None)
    return holder is not None and holder() is not None


def _optimized() -> set[GradientKey]:
    """What any optimizer holds. Nothing lists those, so this searches, just before a finding."""
    optimizers = (each for each in gc.get_objects() if Optimizer in type(each).__mro__)
    groups = (group for each in optimizers for group in getattr(each, "param_groups", ()))
    return {parameter._identity() for group in groups for parameter in group["params"]}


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
        f"never updates it. Use {container}, or freeze what should not learn.",
        values=values,
    )
    return report("unregistered", evidence, source=source, names=names)
