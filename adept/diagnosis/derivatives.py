"""Losses that hold derivatives, such as a gradient penalty or a differential equation."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import NamedTuple

from adept.diagnosis.case import PRODUCTS, Case, oldest_first
from adept.diagnosis.cuts import Reach
from adept.diagnosis.wording import listed, located
from adept.records.findings import Evidence, Report, report
from adept.records.ops import Role
from adept.records.sources import Site
from adept.records.tables import WITH_GRAPH, WITHOUT_GRAPH, Call, Key, Value

_JOINS = ("add", "sub", "stack", "cat")
_MOST_HISTORY = 5000  # values that are searched


class ConstantDerivative(NamedTuple):
    """A result of `autograd.grad` without `create_graph`, of which the loss makes a term."""

    value: Value
    site: Site | None
    parameters: dict[Key, Value]  # those that the term was meant to train


class Derivatives:
    def __init__(self, case: Case, reach: Reach) -> None:
        self._case, self._reach, self._inner_passes = case, reach, case.facts.inner_passes

    def drop_out(self, parameter: Value) -> bool:
        """Whether the loss has a derivative of something that `parameter` went into.

        The slope of `w * x + b` has no `b` in it, so to get no gradient is then correct.
        """
        note = parameter.cut
        if note is not None and note.by == WITH_GRAPH and note.site in self._sites:
            return True
        return parameter.key in self._differentiated

    @functools.cached_property
    def _sites(self) -> set[Site | None]:
        """The ops of a derivative all have the site of the call that started its pass."""
        return {step.call.site for step in self._case.steps}

    @functools.cached_property
    def _differentiated(self) -> dict[Key, Value]:
        latest = {each.site: each for each in reversed(self._inner_passes)}
        in_loss = (each for site, each in latest.items() if site in self._sites)
        return self._leaves_behind(root for each in in_loss for root in each.roots)

    @functools.cached_property
    def constants(self) -> list[ConstantDerivative]:
        """Those that should have been differentiable. It takes a recording to tell.

        A gradient that becomes an input or a weight, as in an adversarial example or a step of
        descent, is meant to be a constant. So is a factor, or one that was detached.
        """
        if not self._inner_passes:
            return []
        case, reach = self._case, self._reach
        is_constant = not case.record.roots[0].requires_grad
        terms = case.record.roots if is_constant else self._constant_terms()
        found: dict[Site | None, ConstantDerivative] = {}
        for value in self._behind(terms, _only_computes):
            note = value.cut
            if note is None or note.by != WITHOUT_GRAPH or value.requires_grad:
                continue
            earlier = (
                p for p in self._inner_passes if p.site == note.site and p.order < note.order
            )
            backward = next(earlier, None)
            parameters = {
                key: leaf
                for key, leaf in self._leaves_behind(backward.roots if backward else ()).items()
                if key not in self._variables and (is_constant or reach.reaches(leaf))
            }
            if parameters:
                found.setdefault(note.site, ConstantDerivative(value, note.site, parameters))
        return list(found.values())

    @functools.cached_property
    def _variables(self) -> set[Key]:
        """What the derivatives were taken with respect to, and what lies on the way there."""
        return {key for backward in self._inner_passes for key in backward.reached}

    def _constant_terms(self) -> list[Value]:
        """What has no gradient, and is added to something that goes through no further layer."""
        case, descents = self._case, self._descents()
        terms: list[Value] = []
        before_a_layer: set[Value] = set()
        for step in case.steps:
            call = step.call
            is_layer = call.op.name in PRODUCTS or case.weight_of(call) is not None
            is_layer = is_layer or call.op.is_a(Role.SOFTMAX)
            if is_layer or not before_a_layer.isdisjoint(call.outputs):
                before_a_layer.update(call.tensors())
            elif call.op.is_a(Role.LOSS):  # its further operands are factors
                terms += [value for value in [*call.tensors()][:2] if not value.requires_grad]
            elif call.op.name in _JOINS and call not in descents:
                terms += [value for value in call.tensors() if not value.requires_grad]
        return terms

    def _descents(self) -> set[Call]:
        """The sums that move a parameter by its own gradient, as in `w - rate * g`."""
        weights = {v for v in self._case.leaves if v.is_member and v.key in self._variables}
        found: set[Call] = set()
        for step in reversed(self._case.steps):
            call = step.call
            if call.op.name in ("add", "sub") and call.inputs[0] in weights:
                found.add(call)
                weights.update(call.outputs)
        return found

    def _leaves_behind(self, roots: Iterable[Value]) -> dict[Key, Value]:
        case = self._case
        behind = self._behind(roots, lambda call: call.results[0].requires_grad)
        made = {value: case.maker(value) for value in behind if value.requires_grad}
        return {v.key: v for v, call in made.items() if not (call and call.op.differentiable)}

    def _behind(self, starts: Iterable[Value], follows: Callable[[Call], bool]) -> list[Value]:
        queue = list(dict.fromkeys(starts))
        seen = set(queue)
        for value in queue:
            call = self._case.maker(value)
            if call is not None and follows(call) and len(queue) < _MOST_HISTORY:
                queue += [each for each in dict.fromkeys(call.tensors()) if each not in seen]
                seen.update(call.tensors())
        return queue


def _only_computes(call: Call) -> bool:
    """Whether the op would have passed a gradient on, had its input wanted one."""
    return call.grad_enabled and call.op.differentiable and not call.op.is_a(Role.STAIRCASE)


def describe_constant(case: Case, constant: ConstantDerivative) -> Report:
    parameters = oldest_first(constant.parameters.values())
    names, source = case.names(parameters), case.source(constant.site)
    evidence = Evidence(
        "A derivative in the loss has no gradient",
        f"grad{located(source)} ran without create_graph=True, so its result is a constant, and "
        f"does nothing to train {listed(names)}. Pass create_graph=True, or detach the result if "
        "it is meant to be a constant.",
        values=[constant.value, *parameters],
    )
    return report("no_grad", evidence, cause="no_grad", op="grad", source=source, names=names)
