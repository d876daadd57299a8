"""A trace's stages as one ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

try:
    import onnx
except ImportError as error:
    raise ImportError(
        'Exporting needs the onnx package: pip install "adept-autograd[onnx]"'
    ) from error
from onnx import helper, numpy_helper

from adept.backend.base import HostArray
from adept.graph.state import unobserved
from adept.graph.values import GradientKey, Identity, Value
from adept.nn.parameter import Parameter
from adept.onnx.builder import GraphBuilder, type_of
from adept.onnx.nodes import write_node
from adept.ops.onnx_form import NoOnnxForm, Wire
from adept.tensors.tensor import Tensor
from adept.tracing.naming.namer import given_name
from adept.tracing.programs.lineage import Lost, Origin
from adept.tracing.programs.program import Program, lost_error
from adept.tracing.programs.staging import warn

OPSETS = range(18, min(onnx.defs.onnx_opset_version(), 23) + 1)
_MOST_BYTES = 2**31 - 1  # of a protobuf message


def model_bytes(
    program: Program,
    initializers: Mapping[str, Any] | None,
    opset: int,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    member_names: Mapping[Identity, str] | None = None,
) -> bytes:
    if type(opset) is not int or opset not in OPSETS:
        raise ValueError(f"opset {opset!r} is not supported. Choose {OPSETS[0]} to {OPSETS[-1]}.")
    if program.is_open:
        raise RuntimeError("A trace can be exported only once its recording has ended.")
    if not program.is_complete:
        warn(
            f"Only {len(program.stages) - 1} of the trace's {program.num_backwards} backward "
            "stages have run, so the export lacks the others."
        )
    export = _Export(program, GraphBuilder(opset), member_names or {})
    export.name_ends(input_names, output_names)
    weights = export.weights(initializers or {})
    export.write_nodes()
    return export.finish(weights)


class _Export:
    def __init__(self, program: Program, ox: GraphBuilder, members: Mapping[Identity, str]) -> None:
        self.program, self.ox, self.members = program, ox, members
        self.nodes, self.outputs = program.all_instructions(), program.all_outputs()
        if not self.outputs:
            raise RuntimeError("This trace has no outputs, so there is nothing to export.")
        self.parameters = [value for value in program.leaves if self._is_parameter(value)]
        own = set(self.parameters)
        self.inputs = [value for value in program.all_inputs() if value not in own]
        self.output_names: list[str] = []
        # What cannot be written is an error only if an output needs it.
        self.wires: dict[Origin, Wire | Exception] = {}
        self.labels: dict[object, str] = {}  # what the names of gradients are made from

    def _is_parameter(self, value: Value) -> bool:
        identity, is_input = value.identity, self.program.is_input[value]
        if value in self.program.stage_of or (is_input and self.program.results is not None):
            return False
        if identity is not None and (identity.place or isinstance(identity.tensor(), Parameter)):
            return True
        return value.requires_grad and not is_input

    def name_ends(self, for_inputs: Any, for_outputs: Any) -> None:
        """Name the inputs, outputs and initializers. The user's names come first."""
        program, ox = self.program, self.ox
        for_inputs = _checked_names("input", for_inputs, len(self.inputs))
        for_outputs = _checked_names("output", for_outputs, len(self.outputs))
        for name in (*for_inputs, *for_outputs):
            if ox.unique(name) != name:
                raise ValueError(f"The name {name!r} is given twice.")
        chosen = {*for_inputs, *for_outputs}
        for value in self.parameters:
            own = value.identity and self.members.get(value.identity)
            name = own or given_name(value) or "parameter"
            if name in chosen:
                raise ValueError(f"The name {name!r} belongs to a parameter. Choose another.")
            self._declare(value, ox.unique(name))
        given, named = dict(zip(self.inputs, for_inputs)), iter(for_outputs)
        for number, stage in enumerate(program.stages):
            prefix = "grad" if number < 2 else f"grad{number}"
            for value in program.inputs(number):
                if value not in self.wires:
                    usual = given_name(value) or "input"
                    if number:
                        usual = self._gradient_name(prefix, stage.incoming[value])
                    self._declare(value, given.get(value) or ox.unique(usual))
            keys = list(stage.gradients)
            for at, origin in enumerate(program.outputs(number)):
                usual = self._gradient_name(prefix, keys[at]) if at < len(keys) else "output"
                self.output_names.append(next(named, None) or ox.unique(usual))
                self.labels.setdefault(origin, self.output_names[-1])

    def _gradient_name(self, prefix: str, key: GradientKey | None) -> str:
        return f"{prefix}_{self.labels[key]}" if key in self.labels else prefix

    def _declare(self, value: Value, name: str) -> None:
        self.wires[value] = Wire(self.ox, name, value.shape, value.array_dtype)
        self.labels[value] = self.labels[value.identity or value] = name

    def _frozen(self, value: Value) -> HostArray:
        return value.device._backend.download(self.program.frozen(value))

    def weights(self, replacements: Mapping[str, Any]) -> dict[str, HostArray]:
        if not isinstance(replacements, Mapping):
            kind = type(replacements).__name__
            raise TypeError(f"initializers maps names to values, as a dict does, but is a {kind}.")
        values = {self.labels[value]: value for value in self.parameters}
        for name in replacements:
            if name not in values:
                known = ", ".join(list(values)[:20]) + ", ..." * (len(values) > 20)
                raise ValueError(f"There is no initializer {name!r}. There are: {known or 'none'}.")
        return {
            name: _fitted(name, replacements[name], value)
            if name in replacements
            else self._frozen(value)
            for name, value in values.items()
        }

    def _find(self, operand: Any) -> Any:
        if isinstance(operand, Lost):
            return lost_error(operand)
        if isinstance(operand, Value) and operand not in self.wires:
            self.wires[operand] = self.ox.constant(self._frozen(operand))
        return self.wires[operand] if isinstance(operand, Origin) else operand

    def write_nodes(self) -> None:
        for node in self.nodes:
            operands = [self._find(operand) for operand in node.inputs]
            results: Sequence[Wire | Exception]
            results = [x for x in operands if isinstance(x, Exception)][:1] * len(node.outputs)
            try:
                results = results or write_node(self.ox, node, operands)
            except NoOnnxForm as error:
                results = [error] * len(node.outputs)
            self.wires.update(zip(node.outputs, results))

    def finish(self, weights: Mapping[str, HostArray]) -> bytes:
        ox, outputs = self.ox, []
        for origin, name in zip(self.outputs, self.output_names):
            wire = self._find(origin)
            if isinstance(wire, Exception):
                raise wire
            ox.output(wire, name)
            outputs.append(helper.make_value_info(name, type_of(wire)))
        nodes, needed = ox.behind(self.output_names)
        rounded = sorted({node.op_type for node in nodes if node.name in ox.rounded})
        if rounded:
            warn(
                f"ONNX Runtime has no float64 {', '.join(rounded)}, so the export does that part "
                "in float32."
            )
        weights = {name: array for name, array in weights.items() if name in needed}
        size = sum(a.nbytes for a in weights.values()) + sum(node.ByteSize() for node in nodes)
        if size > _MOST_BYTES:
            raise ValueError(f"An ONNX file holds 2 GiB, but this model has {size / 2**30:.1f}.")
        inputs = [self._find(value) for value in self.inputs]
        graph = helper.make_graph(
            nodes,
            "adept",
            [helper.make_value_info(wire.name, type_of(wire)) for wire in inputs],
            outputs,
            [numpy_helper.from_array(array, name) for name, array in weights.items()],
        )
        opsets = [helper.make_opsetid("", ox.opset)]
        model = helper.make_model(graph, opset_imports=opsets, producer_name="adept")
        model.ir_version = helper.find_min_ir_version_for(opsets)
        content: bytes = model.SerializeToString()
        return content


def _checked_names(kind: str, names: Any, count: int) -> list[str]:
    if names is None:
        return []
    if not isinstance(names, list | tuple) or not all(x and isinstance(x, str) for x in names):
        raise TypeError(f"{kind}_names is a list of strings that are not empty, not {names!r}.")
    if len(names) > count:
        raise ValueError(f"{kind}_names has {len(names)} names for {count} {kind}s.")
    return list(names)


def _fitted(name: str, given: Any, value: Value) -> HostArray:
    with unobserved():
        array = given.numpy(force=True) if isinstance(given, Tensor) else np.asarray(given)
    if array.shape != value.shape or not np.can_cast(array.dtype, value.array_dtype, "same_kind"):
        raise ValueError(
            f"The initializer {name!r} is {value.dtype.name} of shape {value.shape}, but its "
            f"replacement is {array.dtype} of shape {array.shape}."
        )
    return array.astype(value.array_dtype)
