"""Conditions at which to stop stepping through backward."""

from __future__ import annotations

import math
from collections.abc import Callable

from adept.records.data import measure
from adept.records.passes import Pass
from adept.records.tables import StepRecord


def non_finite(step: StepRecord) -> bool:
    """Whether the step received or sent a gradient with an inf or NaN."""
    gradients = [*step.upstream, *(sent.gradient for sent in step.sent)]
    measure(gradients)
    return any(each is not None and not math.isfinite(each.norm or 0) for each in gradients)


def named(name: str, record: Pass) -> Callable[[StepRecord], bool]:
    """Stop where `name` is the op, a result, a leaf that gets a gradient, or a scope around it."""
    if not isinstance(name, str) or not name:
        raise TypeError(f"A breakpoint's name is a non-empty string, not {name!r}.")

    def has_name(step: StepRecord) -> bool:
        call = step.call
        inputs = [call.inputs[sent.position] for sent in step.sent]
        values = [*call.results, *filter(record.is_leaf, inputs)]
        scope = f"/{call.scope.path}/"
        return (
            name == call.op.name
            or any(record.names.name(value) == name for value in values)
            or f"/{name}/" in scope
            or f"/{name}." in scope
        )

    return has_name
