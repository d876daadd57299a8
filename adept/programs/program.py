"""A log's ops as a program: which stage each is in, and what goes in and comes out."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from adept.backend.base import Array, HostArray
from adept.capturing.logs.entries import LoggedOp, LoggedPass
from adept.capturing.logs.log import Log
from adept.capturing.naming.purposes import Purposes
from adept.capturing.naming.source import SourceReader
from adept.graph.node import Call, Node
from adept.graph.sites import Site
from adept.graph.values import (
    GradientKey,
    Held,
    Identity,
    Value,
    births,
    fetch,
)
from adept.programs.lineage import Lineage, Lost, OnnxValue, Origin, TensorState
from adept.programs.randomness import StrayDraw
from adept.records.data import NotKeptError
from adept.records.scopes import Scope
from adept.tensors.creation.noise import Draw

# An op as it ran: its record, its tensors' states, and whether a backward pass was running.
OpWithStates: TypeAlias = tuple[LoggedOp, Sequence[TensorState | Identity | None], bool]


class Read(NamedTuple):
    """The traced code took a tensor's numbers out of adept, and may have acted on them."""

    state: TensorState
    held: Held
    how: str  # "bool" took only its truth
    site: Site | None
    in_backward: bool


class Guard(NamedTuple):
    """The program is right only for inputs that make this read come out the same."""

    read: Read
    origin: Origin
    position: int  # how many instructions of stage 0 came before it

    def __str__(self) -> str:
        return f"{self.read.how}(){place(self.read.site)}"


_catching_up = threading.RLock()  # several threads may read one trace


@dataclass(eq=False, slots=True)
class Instruction:
    """One op, with each tensor among its inputs replaced by where its numbers came from."""

    op: str
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    scope: Scope
    site: Site | None
    record: LoggedOp | None  # None for a draw, and for an ONNX operator from `add_node`
    attributes: dict[str, Any] | None = None  # that operator's
    stage: int = 0
    draw: LoggedOp | None = None  # the log does not have these

    @property
    def runnable(self) -> LoggedOp | None:
        return self.record or self.draw

    @property
    def results(self) -> Sequence[Value | OnnxValue]:
        """The outputs that the user received."""
        return self.outputs if self.record is None else self.record.call.results

    def arguments(self) -> dict[str, Any]:
        if self.runnable is None:
            return dict(self.attributes or {})
        return self.runnable.call.op.arguments()


@dataclass(eq=False)
class Stage:
    instructions: list[Instruction] = field(default_factory=list)
    # For a backward stage. Each gradient comes with what it is the gradient of.
    incoming: dict[Value, GradientKey | None] = field(default_factory=dict)
    gradients: dict[GradientKey, Origin] = field(default_factory=dict)
    backward: LoggedPass | None = None
    by_user: list[Instruction] = field(default_factory=list)  # the ops that no derivative ran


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
        # Ops, reads, and tensors that were changed unseen, which `catch_up` has yet to go through.
        self.backlog: deque[OpWithStates | Read | Identity] = deque()
        self.guards: list[Guard] = []
        self.strays: list[StrayDraw] = []
        self._noise: set[Origin] = set()  # what is made of draws and constants alone
        self._start = next(births)
        self.stage_of: dict[Origin, int] = {}  # for results and incoming gradients
        self.autograd_nodes: dict[Call, weakref.ref[Node]] = {}
        self.results: list[tuple[Value, Origin]] | None = None  # those of a traced function
        self.is_open = True

    def catch_up(self) -> None:
        """Make instructions of the backlog. Most recordings are never asked for them."""
        with _catching_up:
            while self.backlog:
                if isinstance(first := self.backlog[0], Read):
                    self._add_guard(first)
                elif isinstance(first, Identity):
                    self.lineage.changed_unseen.add(first)
                else:
                    self.add(self.instruction_for(*first))
                self.backlog.popleft()

    def _add_guard(self, read: Read) -> None:
        origin = self.lineage.find(read.state, read.held, read.site, read.in_backward)[0]
        self.guards.append(Guard(read, origin, len(self.stages[0].instructions)))

    def purposes(self) -> Purposes:
        return Purposes(record.call.site for record in self.log.ops)

    def check_randomness(self, use: str) -> None:
        if self.strays:
            what, site, _ = self.strays[0]
            raise RuntimeError(
                f"{what}{place(site)} while this was traced, so {use} cannot draw as the code "
                "would. Draw with adept's functions and no generator=, and seed outside the trace; "
                "or draw beforehand and pass the numbers in."
            )

    def instruction_for(
        self, record: LoggedOp, states: Sequence[TensorState | Identity | None], in_backward: bool
    ) -> Instruction:
        call, held = record
        inputs = list(call.inputs)
        for at, (value, state) in enumerate(zip((*call.inputs, *call.outputs), states)):
            if state is None:
                continue
            if isinstance(state, Identity):
                state = TensorState.plain(value, held[at], state)
            if at < len(inputs):
                inputs[at] = self.origin(state, held, at, call.site, in_backward)
            else:
                self.lineage.add_result(call, state, held[at])
        if isinstance(call.op, Draw) or not self._noise.isdisjoint(inputs):
            given = [x for x in inputs if isinstance(x, Origin) and x not in self._noise]
            if all(x in self.leaves and not self.is_input[x] for x in given):
                self._noise.update(call.outputs)
        made = Instruction(call.op.name, inputs, call.outputs, call.scope, call.site, record)
        if isinstance(call.op, Draw):
            made.record, made.draw = None, record
        return made

    def origin(
        self, seen: TensorState, held: Sequence[Held], at: int, site: Site | None, in_backward: bool
    ) -> Origin:
        """What the operand in `held[at]` stands for. One that is new here becomes a leaf."""
        value = seen.value
        is_new = value not in self.lineage
        origin = self.lineage.origin(seen, held[at], site, in_backward)
        if is_new and origin in self._noise and self._is_new_parameter(value):
            self.lineage.note(seen, held[at], origin := value)  # initial weights are drawn once
        if origin is value and is_new:
            self.leaves[value] = Leaf(held, at)
            self.is_input.setdefault(value, False)
        return origin

    def _is_new_parameter(self, value: Value) -> bool:
        is_new = value.identity is not None and value.identity.born > self._start
        return is_new and value.is_member and value.requires_grad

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
        if instruction.draw is None:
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
        return array

    def numbers_read(self, guard: Guard) -> HostArray:
        value, array = guard.read.state.value, fetch(guard.read.held)
        if array is None and value in self.leaves:
            array = self.frozen(value)
        elif array is None and value in self.log.producers:
            call, held = self.log.producers[value]
            array = fetch(held[len(call.inputs) + call.outputs.index(value)])
        if array is None:
            raise NotKeptError(f"The trace needs what {guard} read, but that has been released.")
        return value.device._backend.download(array)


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
