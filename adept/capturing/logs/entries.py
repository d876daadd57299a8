"""What a log is made of. They hold arrays, never tensors or nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from adept.backend.base import Shape
from adept.capturing.frameworks import ADEPT, Framework
from adept.graph.node import Call
from adept.graph.sites import Site
from adept.graph.values import NOT_KEPT, GradientKey, Held, Value

# From what a record holds and the Value that it belongs to, what to hold instead.
Replace: TypeAlias = Callable[[Held, Any], Held]


class LoggedOp(NamedTuple):
    call: Call
    held: list[Held]  # the inputs, then the outputs; the list is this record's own

    def replace_arrays(self, replace: Replace) -> None:
        self.held[:] = map(replace, self.held, (*self.call.inputs, *self.call.outputs))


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

    def with_arrays(self, replace: Replace) -> LoggedStep:
        values = (*self.call.inputs, *self.call.outputs)
        upstream = list(map(replace, self.upstream, self.call.outputs))
        sent = [LoggedShare(at, replace(held, values[at]), shape) for at, held, shape in self.sent]
        saved = {at: replace(held, values[at]) for at, held in self.saved.items()}
        return LoggedStep(self.call, upstream, sent, saved, self.kept)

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


class LoggedPrior(NamedTuple):
    """What a tensor's `.grad` held before a pass, and what it held once that was added."""

    before: Held
    after: Held | None  # None if the pass was only looked at


class LoggedFailure(NamedTuple):
    """An error, as text: the exception itself would keep its frames' tensors alive."""

    call: Call | None
    message: str
    held: Sequence[Held] = ()
    is_interrupt: bool = False  # then nothing was wrong with the call
    framework: Framework = ADEPT


class LoggedEscape(NamedTuple):
    """A tensor's numbers were taken out of adept."""

    value: Value
    how: str
    site: Site | None
    order: int


class LoggedRenorm(NamedTuple):
    """An embedding's `max_norm` rewrote its table."""

    value: Value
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
    since: int = -1  # the order of its earliest call
    is_inner: bool = False  # whether a hook or a derivative of another pass started it
    retains_graph: bool = False
    # The large gradients of leaves that came in several parts: summaries cannot be added up.
    sums: dict[Value, Held] = field(default_factory=dict)
    # For the same reason, by value and count, the summaries of the sums of the first so many parts.
    partial_sums: dict[tuple[Value, int], Held] = field(default_factory=dict)
    priors: dict[Value, LoggedPrior] = field(default_factory=dict)
    # While it runs: each value, once for every share that it may get in all, if that is known.
    planned: Callable[[], Iterable[Value] | None] | None = None
    framework: Framework = ADEPT

    @property
    def is_whole(self) -> bool:
        """Whether all its gradients are here, if only as summaries."""
        return not self.steps or self.steps[0].kept

    def changed_values(self) -> list[Any]:
        """The Value that each of `changes` was made to."""
        if not self.changes:
            return []
        inputs = (value for step in self.steps for value in step.call.inputs)
        values: dict[Any, Value] = {v.identity: v for v in inputs if type(v) is Value}
        return [values.get(change.key, change.key) for change in self.changes]

    def holdings(self) -> tuple[list[Held], list[Any]]:
        """What it holds outside its steps, and beside it the Value that each belongs to."""
        arrays = [*self.seeds, *self.sums.values(), *self.partial_sums.values()]
        owners = [*self.roots, *self.sums, *(value for value, _ in self.partial_sums)]
        for change, value in zip(self.changes, self.changed_values()):
            arrays += (change.before, change.after)
            owners += (value, value)
        for value, prior in self.priors.items():
            arrays += prior
            owners += (value, value)
        return arrays, owners

    def replace_arrays(self, replace: Replace) -> None:
        """Those outside its steps."""
        self.seeds = list(map(replace, self.seeds, self.roots))
        self.sums = {value: replace(held, value) for value, held in self.sums.items()}
        self.partial_sums = {key: replace(held, key[0]) for key, held in self.partial_sums.items()}
        self.priors = {
            value: LoggedPrior(replace(before, value), replace(after, value))
            for value, (before, after) in self.priors.items()
        }
        self.changes = [
            change._replace(before=replace(change.before, of), after=replace(change.after, of))
            for change, of in zip(self.changes, self.changed_values())
        ]
