"""A log's ops as a program: which stage each is in, and what goes in and comes out."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from adept.backend.base import Array
from adept.graph.node import Call, Node
from adept.graph.scopes import Scope
from adept.graph.sites import Site
from adept.graph.values import Deferred, GradientKey, Held, NotKeptError, Value, fetch
from adept.tracing.naming.source import Source, SourceReader
from adept.tracing.programs.lineage import Lineage, Lost, OnnxValue, Origin, Sighting
from adept.tracing.recording.records import OpRecord, PassRecord

# An op as it ran: its record, its sightings, and whether a backward pass was running.
SightedOp: TypeAlias = tuple[OpRecord, Sequence[Sighting | None], bool]

_catching_up = threading.RLock()  # several threads may read one trace


class GraphNode:
    """One op of a trace: its name `op`, `scope`, `stage`, `inputs`, `outputs` and `arguments`."""

    __slots__ = ("_added", "_record", "_scope", "_site", "inputs", "op", "outputs", "stage")

    def __init__(
        self,
        op: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        scope: Scope,
        site: Site | None,
    ) -> None:
        self.op, self.inputs, self.outputs, self.stage = op, inputs, outputs, 0
        self._scope, self._site = scope, site
        self._record: OpRecord | None = None
        self._added: dict[str, Any] = {}  # the attributes of one from `add_node`

    @property
    def scope(self) -> str:
        """The names of the scopes and modules that it ran in, joined with "/"."""
        return self._scope.path

    @property
    def arguments(self) -> dict[str, Any]:
        """The op's settings other than its inputs, such as `dims`."""
        return dict(self._added) if self._record is None else self._record.call.op.arguments()

    @property
    def source(self) -> Source | None:
        """The line that ran it."""
        return None if self._site is None else SourceReader().source(self._site)

    def __repr__(self) -> str:
        return f"<{self.op} in stage {self.stage}{self.scope and ', scope ' + self.scope}>"


@dataclass
class Graph:
    """A trace's inputs, outputs and nodes, stage after stage."""

    inputs: list[Any]
    outputs: list[Any]
    nodes: list[GraphNode]


@dataclass(eq=False)
class Stage:
    nodes: list[GraphNode] = field(default_factory=list)
    # For a backward stage. Each gradient comes with what it is the gradient of.
    incoming: dict[Value, GradientKey | None] = field(default_factory=dict)
    gradients: dict[GradientKey, Origin] = field(default_factory=dict)
    backward: PassRecord | None = None
    by_user: list[GraphNode] = field(default_factory=list)  # those that no derivative ran


@dataclass
class Leaf:
    """A value that no recorded op made, and where the log holds its numbers."""

    held: Sequence[Held]
    position: int


class Program:
    """Call `catch_up` before reading its nodes, leaves or lineage."""

    def __init__(self, num_backwards: int) -> None:
        self.num_backwards = num_backwards
        self.stages = [Stage()]
        self.lineage = Lineage()
        self.leaves: dict[Value, Leaf] = {}
        self.is_input: dict[Value, bool] = {}  # for each value that may turn out to be a leaf
        self.backlog: deque[SightedOp] = deque()  # ops that are not nodes yet
        self.stage_of: dict[Origin, int] = {}  # for results and incoming gradients
        self.graph_nodes: dict[Call, weakref.ref[Node]] = {}
        self.results: list[tuple[Value, Origin]] | None = None  # those of a traced function
        self.created: set[OnnxValue] = set()  # by `add_node`
        self.is_open = True

    def catch_up(self) -> None:
        """Make nodes of the backlog. Most recordings are never asked for them."""
        with _catching_up:
            while self.backlog:
                self.add(self.node_for(*self.backlog[0]))
                self.backlog.popleft()

    def node_for(
        self, record: OpRecord, sightings: Sequence[Sighting | None], in_backward: bool
    ) -> GraphNode:
        call, held = record
        inputs = list(call.inputs)
        for at, sighting in enumerate(sightings):
            if sighting is None:
                continue
            if at < len(inputs):
                inputs[at] = self.origin(sighting, held, at, call.site, in_backward)
            else:
                self.lineage.add_result(call, sighting, held[at])
        node = GraphNode(call.op.name, inputs, call.outputs, call.scope, call.site)
        node._record = record
        return node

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
        alive = [node for each in self.graph_nodes.values() if (node := each()) is not None]
        usable = [node.call for node in alive if node.saved is not None]
        if usable and len(usable) == len(alive):
            return False
        return not any(map(self.is_in_last_stage, usable))

    def is_in_last_stage(self, call: Call) -> bool:
        return self.stage_of.get(call.outputs[0]) == len(self.stages) - 1

    def add(self, node: GraphNode) -> None:
        """Add an op that the user ran. What is made of a gradient joins the gradient's stage."""
        origins = (x for x in node.inputs if isinstance(x, Origin))
        node.stage = max((self.stage_of.get(x, 0) for x in origins), default=0)
        self.stages[node.stage].nodes.append(node)
        self.stages[node.stage].by_user.append(node)
        self.stage_of.update(dict.fromkeys(node.outputs, node.stage))

    def add_stage(self, stage: Stage) -> None:
        number = len(self.stages)
        for node in stage.nodes:
            node.stage = number
            self.stage_of.update(dict.fromkeys(node.outputs, number))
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
        used = {x for node in stage.nodes for x in node.inputs if isinstance(x, Origin)}
        made = (x for node in stage.by_user for x in _results(node))
        return [*stage.gradients.values(), *(x for x in made if x not in used)]

    def graph(self) -> Graph:
        numbers = range(len(self.stages))
        return Graph(
            [x for at in numbers for x in self.inputs(at)],
            [x for at in numbers for x in self.outputs(at)],
            [node for stage in self.stages for node in stage.nodes],
        )

    def frozen(self, value: Value) -> Array:
        """A leaf's numbers as they were."""
        leaf = self.leaves[value]
        array = fetch(leaf.held[leaf.position])
        if array is None:
            raise NotKeptError("The trace needs a tensor whose data has been released.")
        return value.device.backend.cast(array, value.array_dtype)  # it may have been promoted


def _is_exact(held: Held, value: Value) -> bool:
    return isinstance(held, Deferred) or bool(held.dtype == value.array_dtype)


def _results(node: GraphNode) -> Iterable[Value | OnnxValue]:
    return node.outputs if node._record is None else node._record.call.results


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
