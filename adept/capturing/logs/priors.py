"""Noting what `.grad` held before a pass, where that was more than nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from adept.capturing.logs.entries import LoggedPrior
from adept.graph.values import Value
from adept.tensors.memory.release import is_released
from adept.tensors.staleness import is_zeroed

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def priors_of(totals: Iterable[tuple[Tensor, Tensor | None]]) -> dict[Value, LoggedPrior]:
    """Of tensors, each with what its `.grad` is about to become, if anything."""
    priors = {}
    for tensor, total in totals:
        grad = tensor._grad
        if grad is not None and not (is_released(grad) or is_zeroed(grad)):
            tensor._identity()
            after = None if total is None else total._frozen_array()
            priors[tensor._current_value()] = LoggedPrior(grad._frozen_array(), after)
    return priors
