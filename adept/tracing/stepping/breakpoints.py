"""Conditions at which to stop stepping through backward."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from adept.graph.state import unobserved
from adept.graph.values import fetch
from adept.tracing.looking.measure import norms
from adept.tracing.naming.namer import Namer
from adept.tracing.recording.records import StepRecord
from adept.tracing.stepping.step import Step

Breakpoint: TypeAlias = Callable[[StepRecord, Namer], bool]


def non_finite(record: StepRecord, namer: Namer) -> bool:
    """Whether the step received or sent a gradient with an inf or NaN."""
    call = record.call
    held = [*zip(record.upstream, call.outputs)]
    held += [(sent.gradient, call.inputs[sent.position]) for sent in record.sent]
    arrays = [(fetch(each), value.device) for each, value in held]
    return not all(map(math.isfinite, norms([each for each in arrays if each[0] is not None])))


def named(name: str) -> Breakpoint:
    """Stop where `name` is the op, a result, a leaf that gets a gradient, or a scope around it."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"A breakpoint's name is a non-empty string, not {name!r}.")

    def has_name(record: StepRecord, namer: Namer) -> bool:
        call = record.call
        inputs = [call.inputs[sent.position] for sent in record.sent]
        values = [*call.results, *(value for value in inputs if namer.is_leaf(value))]
        scope = f"/{call.scope.path}/"
        return (
            name == call.op.name
            or any(namer.name(value) == name for value in values)
            or f"/{name}/" in scope
            or f"/{name}." in scope
        )

    return has_name


def meets(condition: Callable[[Step], Any]) -> Breakpoint:
    """Stop where `condition(step)` is true. What it computes is not recorded."""
    if not callable(condition):
        raise TypeError(f"A condition is a function of a step, not {type(condition).__name__}.")

    def is_met(record: StepRecord, namer: Namer) -> bool:
        with unobserved():
            return bool(condition(Step(record, namer)))

    return is_met
