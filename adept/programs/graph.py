"""What `trace.graph()` shows of a program."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from adept.backend.base import Shape
from adept.backend.devices import Device
from adept.backend.dtypes import DType
from adept.capturing.naming.namer import given_name
from adept.capturing.naming.source import SourceReader
from adept.graph.values import Value
from adept.programs.lineage import OnnxValue, Origin
from adept.programs.listing import kind_of
from adept.programs.program import Instruction, Program
from adept.records.sources import Source


class GraphValue:
    """What stands for one version of a tensor in a trace. Get it from `value_of` or `graph()`.

    A result of `add_node` has no shape, dtype or device until `set_value` gives it a tensor's.
    """

    __slots__ = ("_origin",)

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def _described(self) -> Value | None:
        value = self._origin.stands_for if isinstance(self._origin, OnnxValue) else self._origin
        return value if isinstance(value, Value) else None

    @property
    def shape(self) -> Shape | None:
        """The tensor's shape."""
        return None if (value := self._described()) is None else value.shape

    @property
    def dtype(self) -> DType | None:
        """The tensor's dtype."""
        return None if (value := self._described()) is None else value.dtype

    @property
    def device(self) -> Device | None:
        """The tensor's device."""
        return None if (value := self._described()) is None else value.device

    @property
    def name(self) -> str | None:
        """The tensor's `.name`, or its path in a module, if it has either."""
        return None if (value := self._described()) is None else given_name(value)

    def __repr__(self) -> str:
        value = self._described()
        if value is None:
            return "<GraphValue>"
        return f"<GraphValue {f'{self.name}: ' if self.name else ''}{kind_of(value)}>"


class GraphValues(dict[Origin, GraphValue]):
    """One GraphValue for each origin, so that users can compare them."""

    def __missing__(self, origin: Origin) -> GraphValue:
        return self.setdefault(origin, GraphValue(origin))


class GraphNode:
    """One op of a trace. Get it from `trace.graph().nodes`."""

    __slots__ = ("_instruction", "_values")

    def __init__(self, instruction: Instruction, values: GraphValues) -> None:
        self._instruction, self._values = instruction, values

    @property
    def op(self) -> str:
        """The op, such as "mul"."""
        return self._instruction.op

    @property
    def scope(self) -> str:
        """The names of the scopes and modules that it ran in, joined with "/"."""
        return self._instruction.scope.path

    @property
    def stage(self) -> int:
        """0 in the forward pass, and k in the k-th backward."""
        return self._instruction.stage

    @property
    def inputs(self) -> list[Any]:
        """A GraphValue for each tensor that it took. A number or None stands for itself."""
        return [self._values[x] if isinstance(x, Origin) else x for x in self._instruction.inputs]

    @property
    def outputs(self) -> list[GraphValue]:
        """Its results, and then what it computed only for its derivative."""
        return [self._values[x] for x in self._instruction.outputs]

    @property
    def arguments(self) -> dict[str, Any]:
        """The op's settings other than its inputs, such as `dims`."""
        return self._instruction.arguments()

    @property
    def source(self) -> Source | None:
        """The line that ran it."""
        site = self._instruction.site
        return None if site is None else SourceReader().source(site)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GraphNode) and other._instruction is self._instruction

    def __hash__(self) -> int:
        return hash(self._instruction)

    def __repr__(self) -> str:
        return f"<{self.op} in stage {self.stage}{self.scope and ', scope ' + self.scope}>"


@dataclass(frozen=True, kw_only=True)
class Graph:
    """A trace's `inputs`, `outputs` and `nodes`, stage after stage."""

    inputs: list[GraphValue]
    outputs: list[GraphValue]
    nodes: list[GraphNode]


def graph_of(program: Program, values: GraphValues) -> Graph:
    return Graph(
        inputs=[values[x] for x in program.all_inputs()],
        outputs=[values[x] for x in program.all_outputs()],
        nodes=[GraphNode(each, values) for each in program.all_instructions()],
    )
