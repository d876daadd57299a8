"""Conditions at which to stop stepping through backward."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.graph.state import unobserved
from adept.graph.values import fetch
from adept.tracing.looking.measure import norms

if TYPE_CHECKING:
    from adept.tracing.stepping.stepper import Step

Breakpoint: TypeAlias = Callable[["Step"], bool]


def non_finite(step: Step) -> bool:
    """Whether the step received or sent a gradient with an inf or NaN."""
    record, call = step._record, step._record.call
    held = [*zip(record.upstream, call.outputs)]
    held += [(sent.gradient, call.inputs[sent.position]) for sent in record.sent]
    arrays = [(fetch(each), value.device) for each, value in held]
    return not all(map(math.isfinite, norms([each for each in arrays if each[0] is not None])))


def named(name: str) -> Breakpoint:
    """Stop where `name` is the op, a result, a leaf that gets a gradient, or a scope around it."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"A breakpoint's name is a non-empty string, not {name!r}.")

    def has_name(step: Step) -> bool:
        call, namer = step._record.call, step._namer
        inputs = [call.inputs[sent.position] for sent in step._record.sent]
        values = [*call.results, *(value for value in inputs if namer.is_leaf(value))]
        scope = f"/{step.scope}/"
        return (
            name == step.op
            or any(namer.name(value) == name for value in values)
            or f"/{name}/" in scope
            or f"/{name}." in scope
        )

    return has_name


def meets(condition: Callable[[Step], Any]) -> Breakpoint:
    """Stop where `condition(step)` is true. What it computes is not recorded."""
    if not callable(condition):
        raise TypeError(f"A condition is a function of a step, not {type(condition).__name__}.")

    def is_met(step: Step) -> bool:
        with unobserved():
            return bool(condition(step))

    return is_met
