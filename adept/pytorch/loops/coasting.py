"""Where even a tape would be felt and all is calm, only the losses are collected for a while."""

from __future__ import annotations

import math
import sys
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from adept.capturing.naming.variables import callers_variables, live_variables
from adept.capturing.runs.follower import Route
from adept.pytorch import private
from adept.pytorch.framework import PYTORCH
from adept.records.passes import Pass

_FIRST_TAPED = 50  # passes, and as many after any trouble
_LEAST_PER_CALL = 3e-4  # seconds, in an iteration that can afford a tape
_LONGEST = 256  # passes


class Pace:
    """Whether the iterations are so quick that a tape would slow them."""

    def __init__(self) -> None:
        self.is_quick, self._ended_at = False, 0.0
        self.coasts_from = _FIRST_TAPED  # this pass

    def note_pass(self, calls: int) -> None:
        before, self._ended_at = self._ended_at, time.thread_time()
        if calls and before:
            self.is_quick = self._ended_at - before < _LEAST_PER_CALL * (calls + 10)

    def start_again(self, passes: int, after_trouble: bool) -> None:
        self._ended_at, self.coasts_from = 0.0, passes + _FIRST_TAPED * after_trouble


@dataclass(slots=True)
class Coast:
    route: Route
    room: int  # for losses
    ceiling: float
    first: Any  # a reference to the leaf that is furthest from the loss, which most NaNs reach
    losses: list[float] = field(default_factory=list)

    @staticmethod
    def along(route: Route, passes: int, ceiling: float) -> Coast:
        first = max(route.leaves, key=lambda leaf: leaf.info.depth).identity.tensor
        return Coast(route, min(passes, _LONGEST), ceiling, first)

    def has_sound_gradient(self) -> bool:
        grad = getattr(self.first(), "grad", None)
        return grad is not None and math.isfinite(grad.sum().item())


def is_the_main_one(route: Route, passes: int) -> bool:
    """Whether nearly all passes have gone this way."""
    return route.objective.info.passes > 0.9 * passes - _FIRST_TAPED


class Looked(NamedTuple):
    """In place of a recording, as much as autograd's own graph still shows."""

    record: Pass
    nbytes: int = 0

    def freeze(self) -> Pass:
        return self.record


def look_at(loss: Any) -> Looked | None:
    try:
        return Looked(PYTORCH.find_pass(loss, None, live_variables(), may_run=True).freeze())
    except RuntimeError:  # as for a compiled graph
        return None


def bad_loss_in_a_variable(first_node: int) -> Any:
    """A loop that stopped while coasting has left its last loss nowhere else."""
    for held in (*callers_variables().values(), *vars(sys.modules["__main__"]).values()):
        is_loss = type(held) is torch.Tensor and held.grad_fn is not None and held.numel() == 1
        is_own = is_loss and private.node_number(held.grad_fn) >= first_node
        if is_own and not math.isfinite(held.item()):
            return held
    return None
