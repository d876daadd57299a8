"""What a log is made of. They hold arrays, never tensors or nodes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adept.backend.base import Shape
from adept.graph.node import Call
from adept.graph.sites import Site
from adept.graph.values import NOT_KEPT, GradientKey, Held, Value


class LoggedOp(NamedTuple):
    call: Call
    held: Sequence[Held]  # the inputs, then the outputs


class LoggedShare(NamedTuple):
    """The gradient that a step sent to one input."""

    position: int
    gradient: Held
    shape: Shape  # before the sum over broadcast axes


class LoggedStep(NamedTuple):
    """One op's turn in a backward pass."""

    call: Call
    upstream: Sequence[Held | None]  # per output; None where no gradient came
    sent: Sequence[LoggedShare]
    saved: Mapping[int, Held]  # what the node had saved, by position
    kept: bool = True

    def without_arrays(self) -> LoggedStep:
        upstream = [None if held is None else NOT_KEPT for held in self.upstream]
        sent = [LoggedShare(position, NOT_KEPT, shape) for position, _, shape in self.sent]
        return LoggedStep(self.call, upstream, sent, dict.fromkeys(self.saved, NOT_KEPT), False)


class LoggedChange(NamedTuple):
    """A hook or callback replaced a complete gradient."""

    key: GradientKey
    by: str
    before: Held
    after: Held
    steps_done: int


class LoggedFailure(NamedTuple):
    """An error, as text: the exception itself would keep its frames' tensors alive."""

    call: Call | None
    message: str
    held: Sequence[Held] = ()
    is_interrupt: bool = False  # then nothing was wrong with the call


class LoggedEscape(NamedTuple):
    """A tensor's numbers were taken out of adept."""

    value: Value
    how: str
    site: Site | None
    order: int


@dataclass(eq=False)
class LoggedPass:
    """One backward pass."""

    roots: Sequence[Value]
    seeds: Sequence[Held]
    order: int  # on the same clock as the calls
    site: Site | None
    to_all_leaves: bool  # False when it was asked for certain inputs only
    steps: list[LoggedStep] = field(default_factory=list)
    changes: list[LoggedChange] = field(default_factory=list)
    ended: bool = False
    failure: LoggedFailure | None = None
    unreached: Sequence[Call] = ()  # the calls whose turn never came, because of the failure

    @property
    def is_whole(self) -> bool:
        """Whether all its gradients are still here. The oldest steps go first."""
        return not self.steps or self.steps[0].kept
