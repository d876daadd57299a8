"""A log's ops as a program: which stage each is in, and what goes in and comes out."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from adept.backend.base import Array
from adept.graph.node import Call, Node
from adept.graph.scopes import Scope
from adept.graph.sites import Site
from adept.graph.values import Deferred, GradientKey, Held, Identity, NotKeptError, Value, fetch
from adept.tracing.naming.source import SourceReader
from adept.tracing.programs.lineage import Lineage, Lost, OnnxValue, Origin, Sighting
from adept.tracing.recording.log import Log
from adept.tracing.recording.records import OpRecord, PassRecord

# An op as it ran: its record, its sightings, and whether a backward pass was running.
SightedOp: TypeAlias = tuple[OpRecord, Sequence[Sighting | Identity | None], bool]

_catching_up = threading.RLock()  # several threads may read one trace


@dataclass(eq=False, slots=True)
class Instruction:
    """One op, with each tensor among its inputs replaced by where its numbers came from."""

    op: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    scope: Scope
    site: Site | None
    record: OpRecord | None  # None for an ONNX operator from `add_node`
    attributes: dict[str, Any] | None = None  # that operator's
    stage: int = 0

    @property
    def results(self) -> Sequence[Value | OnnxValue]:
        """The outputs that the user received."""
        return self.outputs if self.record is None else self.record.call.results

    def arguments(self) -> dict[str, Any]:
        if self.record is None:
            return dict(self.attributes or {})
        return self.record.call.op.arguments()


@dataclass(eq=False)
class Stage:
    instructions: list[Instruction] = field(default_factory=list)
    # For a backward stage. Each gradient comes with what it is the gradient of.
    incoming: dict[Value, GradientKey | None] = field(default_factory=dict)
    gradients: dict[GradientKey, Origin] = field(default_factory=dict)
    backward: PassRecord | None = None
    by_user: list[Instruction] = field(default_factory=list)  # those that no derivative ran


@dataclass
class Leaf:
    """A value that no recorded op made, and where the log holds its numbers."""

    held: Sequence[Held]
    position: int


class Program:
    """Call `catch_up` before reading its stages, leaves or lineage."""

    def __init__(self, log: Log, num_backwards: int) -> None:
        self.log, self.num_backwards = log, num_backwards
        self.stages = [Stage()]
        self.lineage = Lineage()
        self.leaves: dict[Value, Leaf] = {}
        self.is_input: dict[Value, bool] = {}  # for each value that may turn out to be a leaf
        self.backlog: deque[SightedOp] = deque()  # ops that are not instructions yet
        self.stage_of: dict[Origin, int] = {}  # for results and incoming gradients
        self.autograd_nodes: dict[Call, weakref.ref[Node]] = {}
        self.results: list[tuple[Value, Origin]] | None = None  # those of a traced function
        self.is_open = True

    def catch_up(self) -> None:
        """Make instructions of the backlog. Most recordings are never asked for them."""
        with _catching_up:
            while self.backlog:
                self.add(self.instruction_for(*self.backlog[0]))
                self.backlog.popleft()

    def instruction_for(
        self, record: OpRecord, sightings: Sequence[Sighting | Identity | None], in_backward: bool
    ) -> Instruction:
        call, held = record
        inputs = list(call.inputs)
        for at, (value, sighting) in enumerate(zip((*call.inputs, *call.outputs), sightings)):
            if sighting is None:
                continue
            if isinstance(sighting, Identity):
                sighting = Sighting.plain(value, held[at], sighting)
            if at < len(inputs):
                inputs[at] = self.origin(sighting, held, at, call.site, in_backward)
            else:
                self.lineage.add_result(call, sighting, held[at])
        return Instruction(call.op.name, inputs, call.outputs, call.scope, call.site, record)

    def origin(
        self, seen: Sighting, held: Sequence[Held], at: int, site: Site | None, in_backward: bool
    ) -> Origin:
        """What the operand in `held[at]` stands for. One that is new here becomes a leaf."""
        value = seen.value
        is_new = value not in self.lineage
        origin = self.lineage.origin(seen, held[at], site, in_backward)
        if origin is value and is_new:
            self.leaves[value] = Leaf(held, at)
            self.is_input.setdefault(value, False)
        elif origin is value and value in self.leaves and _is_exact(held[at], value):
            leaf = self.leaves[value]
            if not _is_exact(leaf.held[leaf.position], value):
                leaf.held, leaf.position = held, at
        return origin

    @property
    def is_complete(self) -> bool:
        return not self.is_open and len(self.stages) > self.num_backwards

    @property
    def is_expired(self) -> bool:
        if self.is_open or self.is_complete:
            return False
        alive = [node for each in self.autograd_nodes.values() if (node := each()) is not None]
        usable = [node.call for node in alive if node.saved is not None]
        if usable and len(usable) == len(alive):
            return False
        return not any(map(self.is_in_last_stage, usable))

    def is_in_last_stage(self, call: Call) -> bool:
        return self.stage_of.get(call.outputs[0]) == len(self.stages) - 1

    def add(self, instruction: Instruction) -> None:
        """Add an op that the user ran. What is made of a gradient joins the gradient's stage."""
        origins = (x for x in instruction.inputs if isinstance(x, Origin))
        instruction.stage = max((self.stage_of.get(x, 0) for x in origins), default=0)
        self.stages[instruction.stage].instructions.append(instruction)
        self.stages[instruction.stage].by_user.append(instruction)
        self.stage_of.update(dict.fromkeys(instruction.outputs, instruction.stage))

    def add_stage(self, stage: Stage) -> None:
        number = len(self.stages)
        for instruction in stage.instructions:
            instruction.stage = number
            self.stage_of.update(dict.fromkeys(instruction.outputs, number))
        self.stage_of.update(dict.fromkeys(stage.incoming, number))
        # In the order of what they are the gradients of.
        known = [*self.leaves, *(x for at in range(number) for x in self.outputs(at))]
        rank: dict[object, int] = {}
        for at, value in enumerate(known):
            rank.setdefault(value, at)
            rank.setdefault(getattr(value, "identity", None) or value, at)
        last = len(known)
        stage.incoming = dict(sorted(stage.incoming.items(), key=lambda x: rank.get(x[1], last)))
        stage.gradients = dict(sorted(stage.gradients.items(), key=lambda x: rank.get(x[0], last)))
        self.stages.append(stage)

    def inputs(self, stage: int) -> list[Value]:
        if stage:
            return list(self.stages[stage].incoming)
        return [value for value in self.leaves if self.is_input[value]]

    def outputs(self, number: int) -> list[Origin]:
        if number == 0 and self.results is not None:
            return [origin for _, origin in self.results]
        stage = self.stages[number]
        used = {x for each in stage.instructions for x in each.inputs if isinstance(x, Origin)}
        made = (x for instruction in stage.by_user for x in instruction.results)
        return [*stage.gradients.values(), *(x for x in made if x not in used)]

    def all_inputs(self) -> list[Value]:
        return [x for at in range(len(self.stages)) for x in self.inputs(at)]

    def all_outputs(self) -> list[Origin]:
        return [x for at in range(len(self.stages)) for x in self.outputs(at)]

    def all_instructions(self) -> list[Instruction]:
        return [each for stage in self.stages for each in stage.instructions]

    def frozen(self, value: Value) -> Array:
        """A leaf's numbers as they were."""
        leaf = self.leaves[value]
        array = fetch(leaf.held[leaf.position])
        if array is None:
            raise NotKeptError("The trace needs a tensor whose data has been released.")
        return value.device._backend.cast(array, value.array_dtype)  # it may have been promoted


def _is_exact(held: Held, value: Value) -> bool:
    return isinstance(held, Deferred) or bool(held.dtype == value.array_dtype)


def place(site: Site | None) -> str:
    """Such as " at train.py, line 3 (`y = f(x)`)", to go in a message."""
    if site is None:
        return ""
    source = SourceReader().source(site)
    return f" at {source}" + (f" (`{source.text}`)" if source.text else "")


def lost_error(lost: Lost) -> RuntimeError:
    return RuntimeError(
        f"The tensor used{place(lost.site)} was changed in a way that the trace cannot follow, "
        "as by a write through .data or detach(), under no_grad(), or by an optimizer or a "
        "backward pass. Compute a new tensor instead, or make the change outside the trace."
    )
