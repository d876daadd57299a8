"""The rows of a pass: its values, the calls that made them, and the steps back through those.

They are filled once and then only read. They compare by identity, and form no cycles.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adept.backend.base import Shape
from adept.records.data import NOT_KEPT, Data, DeviceName
from adept.records.loops import Turn
from adept.records.ops import OpInfo
from adept.records.scopes import Place, Scope
from adept.records.sources import Site

# How `autograd.grad` signs its notes of a cut.
WITH_GRAPH, WITHOUT_GRAPH = "grad with a graph", "grad"


class Accumulation(NamedTuple):
    """The last time that backward added to a tensor's `.grad`."""

    passes: int  # so far in all
    stale_updates: int  # how many earlier updates had already used what it added to
    site: Site | None
    order: int
    is_intact: bool  # whether `.grad` is still as it left it
    updates: int  # how many have used what is in `.grad` now


@dataclass(eq=False, slots=True)
class TensorInfo:
    """A tensor as it was at capture. Its versions, such as a weight's, are different Values."""

    site: Site | None = None  # where it was made, unless an op made it
    born: int = -1
    place: Place | None = None  # its attribute in a module
    is_alive: bool = False
    has_grad: bool = False
    is_parameter: bool = False
    was_updated: bool = False  # since the last backward
    retains_grad: bool = False
    is_result: bool = False  # it has a node, even if no call that made it is known
    accumulation: Accumulation | None = None
    filled_at: Site | None = None  # where it was last set to one number


class ModelParameter(NamedTuple):
    """A parameter of a model that ran, whether or not the pass used it."""

    names: tuple[str, ...]  # several, if it is tied
    tensor: TensorInfo
    shape: Shape
    requires_grad: bool
    was_cut: bool  # whether something with no gradient was made from it
    norm: float | None = None  # of one that the pass did not use, and so has no numbers of


class CutNote(NamedTuple):
    """The latest op that made something with no gradient from a leaf."""

    by: OpInfo | str  # an op, or the way in which the numbers left the engine
    site: Site | None
    scope: Scope
    grad_enabled: bool
    order: int


class Earlier(NamedTuple):
    """The op that made one of a pass's starting points, before the pass's own calls."""

    op: str
    differentiable: bool
    is_in_scope: bool


class Prior(NamedTuple):
    """What a tensor's `.grad` held before the pass, if that was not all 0."""

    before: Data
    after: Data | None  # with the pass's gradient added; None if the pass was only looked at


@dataclass(eq=False, slots=True)
class Value:
    """One version of a tensor: a vertex of the graph."""

    id: int  # unique within its pass
    shape: Shape
    dtype: np.dtype[Any]
    device: DeviceName
    requires_grad: bool
    data: Data = NOT_KEPT
    tensor: TensorInfo | None = None  # most intermediate results have none
    cut: CutNote | None = None
    earlier: Earlier | None = None
    # By count, the sums of its first so many arrivals, if some of them are only summaries.
    gradient_sums: dict[int, Data] | None = None
    prior: Prior | None = None

    @property
    def is_member(self) -> bool:
        """Whether it is a module's parameter or buffer."""
        return self.tensor is not None and self.tensor.place is not None

    @property
    def key(self) -> Key:
        """What stands for its tensor."""
        return self.tensor or self


Key: TypeAlias = Value | TensorInfo


@dataclass(eq=False, slots=True)
class Call:
    """One use of an op."""

    op: OpInfo
    inputs: Sequence[Any]  # a Value for a tensor; else a number, None, or the name of a type
    outputs: Sequence[Value]  # the op's caches come last
    site: Site | None
    scope: Scope
    grad_enabled: bool
    order: int  # later than that of every call it depends on
    # By position among inputs then outputs, what it saw if that was not the value's own data, as
    # after a promotion.
    seen: Mapping[int, Data] | None = None
    turn: Turn | None = None  # of the innermost loop around it
    invocation: int = 0  # the same for the ops of one call of a user's function; 0 if unknown

    @property
    def results(self) -> Sequence[Value]:
        """The outputs that the user received."""
        return self.outputs[: len(self.outputs) - self.op.caches]

    def tensors(self) -> Iterator[Value]:
        """The inputs that are tensors."""
        return (operand for operand in self.inputs if type(operand) is Value)

    def operand(self, position: int) -> Data:
        """The numbers of a tensor among the inputs then outputs, as this call saw them."""
        if self.seen is not None and position in self.seen:
            return self.seen[position]
        count = len(self.inputs)
        value: Value = self.inputs[position] if position < count else self.outputs[position - count]
        return value.data


class Read(NamedTuple):
    """The program used a value of a pass, or one made from those, in a way that no call shows."""

    value: Value
    # "bool" for a branch; "unseen" for ops outside the pass; "overwritten" or "copied" for either
    # side of a write that has no history; else how it left the engine.
    how: str
    site: Site | None
    calls: Sequence[Call]  # those that make `value` from the pass's own values


class Arrival(NamedTuple):
    """The gradient that a step sent to one input, or a seed."""

    step: int  # counted from 1; a seed arrives at 0
    gradient: Data
    call: Call | None
    position: int
    shape: Shape  # before the sum over broadcast axes


@dataclass(eq=False, slots=True)
class StepRecord:
    """One call's turn in the backward pass."""

    call: Call
    upstream: Sequence[Data | None]  # per output; None where no gradient came
    sent: Sequence[Arrival]
    saved: Mapping[int, Data]  # what was saved for it, by position among inputs then outputs
    kept: bool = True  # false once its numbers have fallen out of the recording


class Change(NamedTuple):
    """A hook or callback replaced a complete gradient."""

    key: Key
    by: str
    before: Data
    after: Data
    steps_done: int


class Failure(NamedTuple):
    """The error that ended a pass, as text."""

    call: Call | None
    message: str


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
