"""The graph that ops' ONNX forms are written to."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from adept.backend.base import HostArray, Shape
from adept.graph.sites import Site
from adept.programs.onnx.wires import NoOnnxForm, Wire
from adept.programs.program import place

# These take every dtype. Runtimes do other arithmetic on no integer narrower than int32.
_ANY_DTYPE = {
    "And", "Or", "Xor", "Not", "Cast", "Concat", "Equal", "Expand", "Gather", "GatherElements",
    "GatherND", "Identity", "NonZero", "Reshape", "Slice", "Tile", "Transpose",
}  # fmt: skip
_NARROW = {np.dtype(name) for name in ("bool", "int8", "uint8", "int16")}
# ONNX Runtime has these for float32 alone.
_SINGLE_ONLY = {
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Conv",
    "ConvTranspose",
    "Cosh",
    "Det",
    "Erf",
    "Sinh",
}
_MOST_INSPECTED = 64  # elements of a constant that shape inference may need to read


class Cause(NamedTuple):
    """The op of the trace that a node is written for."""

    op: str
    site: Site | None

    def __str__(self) -> str:
        return self.op + place(self.site)


NO_CAUSE = Cause("the model", None)


def type_of(wire: Wire, labels: Mapping[int, str] | None = None) -> onnx.TypeProto:
    """`labels` names dynamic axes."""
    sizes = [None if size < 0 else size for size in wire.shape]
    shape = [(labels or {}).get(axis, size) for axis, size in enumerate(sizes)]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(wire.dtype), shape)


@dataclass(eq=False)
class Operator:
    """A node. A constant's values stay an array, which may be more than a protobuf can hold."""

    kind: str
    name: str
    inputs: Sequence[Wire | None]
    outputs: Sequence[Wire]
    attributes: dict[str, Any] = field(default_factory=dict)
    value: HostArray | None = None
    cause: Cause = NO_CAUSE

    def proto(self) -> onnx.NodeProto:
        given = [x.name if x else "" for x in self.inputs]
        while given and not given[-1]:
            given.pop()
        settings = self.attributes if self.value is None else {"value": self.value}
        settings = {key: _attribute(value) for key, value in settings.items()}
        made = [x.name for x in self.outputs]
        return helper.make_node(self.kind, given, made, self.name, **settings)


class Requirement(NamedTuple):
    holds: Wire
    otherwise: str


class Builder:
    """The graph under construction. ONNX's own inference gives each wire its shape."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.scope = ""  # what node names start with
        # Of the first result of the op that is being written.
        self.shape: Shape = ()
        self.dtype: np.dtype[Any] = np.dtype("float32")
        self.examples: dict[Wire, Callable[[], HostArray]] = {}
        self.rounded: set[str] = set()  # the nodes that work in float32 on float64 values
        self.cause = NO_CAUSE
        self.requirements: list[Requirement] = []
        self.fixed: list[tuple[int, Cause]] = []
        self.hidden: list[tuple[int, Cause]] = []
        self.makers: dict[Wire, Operator] = {}
        self.nodes: list[Operator] = []
        self._taken: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._small: dict[str, onnx.TensorProto] = {}
        self._shared: dict[object, Wire] = {}

    def unique(self, wanted: str) -> str:
        """Reserve a name, with a number after it if it is taken."""
        name = wanted
        while name in self._taken:
            self._counts[wanted] += 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name

    def traced(self, operand: Wire) -> HostArray:
        """The values that one of the op's operands had."""
        return self.examples[operand]()

    def require(self, holds: Wire, otherwise: str) -> None:
        """Make the model fail, and say `otherwise`, unless this one boolean is true."""
        self.requirements.append(Requirement(holds, f"{self.cause.op} {otherwise} than was traced"))

    def fix(self, size: int) -> None:
        """Note that the form's very nodes depend on this size, so that it cannot be dynamic."""
        self.fixed.append((size, self.cause))

    def hide(self, size: int) -> None:
        """Note that this size is too small to show how the result's shape depends on it."""
        self.hidden.append((size, self.cause))

    def add(self, node: Operator) -> None:
        self.nodes.append(node)
        self.makers.update(dict.fromkeys(node.outputs, node))

    def constant(self, values: Any, dtype: Any = None) -> Wire:
        with np.errstate(all="ignore"):
            array = np.asarray(values) if dtype is None else np.asarray(values).astype(dtype)
        is_small = array.size <= _MOST_INSPECTED
        key = (array.dtype, array.shape, array.tobytes()) if is_small else None
        if key in self._shared:
            return self._shared[key]
        name = self.unique(f"{self.scope}Constant")
        wire = Wire(self, name, array.shape, array.dtype)
        self.add(Operator("Constant", name, (), [wire], value=array, cause=self.cause))
        wire.number = None if array.ndim else array.item()
        if is_small:
            self._small[name], self._shared[key] = numpy_helper.from_array(array), wire
        return wire

    def positions(self, shape: Shape) -> Wire:
        """Each element's place in row-major order."""
        if shape not in self._shared:
            bounds = [np.array(each) for each in (0, math.prod(shape), 1)]
            self._shared[shape] = self.node("Range", bounds, 1)[0].reshape(shape)
        return self._shared[shape]

    def node(self, kind: str, inputs: Sequence[Any], count: int, **attributes: Any) -> list[Wire]:
        """Add an operator with `count` outputs.

        Among the inputs a number takes the dtype of the last wire, a list, tuple or array is a
        constant, and None leaves one out.
        """
        data = next((x.dtype for x in reversed(inputs) if isinstance(x, Wire)), None)
        wires = [self._wire(x, data) for x in inputs]
        first = wires[kind == "Where"]
        assert first is not None
        own = work = first.dtype
        if own in _NARROW and kind not in _ANY_DTYPE:
            work = np.dtype("int32")
        elif own == "float64" and kind in _SINGLE_ONLY:
            work = np.dtype("float32")
        wires = [
            x.cast(work) if x and x.dtype == own and (at or kind != "Where") else x
            for at, x in enumerate(wires)
        ]
        results = self.exact(kind, wires, count, attributes)
        if own == "float64" != work:
            self.rounded.add(results[0].name)
        return [x.cast(own) if x.dtype == work else x for x in results]

    def _wire(self, item: Any, dtype: np.dtype[Any] | None) -> Wire | None:
        if item is None or isinstance(item, Wire):
            return item
        if isinstance(item, list | tuple):
            return self.constant(item, "int64")
        return self.constant(item, None if isinstance(item, np.ndarray) else dtype)

    def exact(
        self, kind: str, inputs: Sequence[Wire | None], count: int, attributes: dict[str, Any]
    ) -> list[Wire]:
        """Add an operator just as it is given."""
        if not _is_in(kind, self.opset):
            raise NoOnnxForm(f"opset {self.opset} has no operator {kind}")
        name = self.unique(self.scope + kind)
        names = [name, *(self.unique(f"{name}_out") for _ in range(count - 1))]
        blanks = [Wire(self, each, (), self.dtype) for each in names]
        node = Operator(kind, name, inputs, blanks, attributes, cause=self.cause)
        given = [x.name for x in inputs if x]
        try:
            types = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(kind, self.opset),
                node.proto(),
                {"": onnx.TypeProto(), **{x.name: type_of(x) for x in inputs if x}},
                {each: self._small[each] for each in given if each in self._small},
                opset_imports=[helper.make_opsetid("", self.opset)],
            )
        except _REFUSALS as error:
            raise NoOnnxForm(f"ONNX refuses its {kind}: {str(error).strip()}") from None
        results = [self._result(each, types[each].tensor_type) for each in names]
        if all(0 in each.shape for each in results):  # runtimes are unreliable about these
            return [self.constant(np.empty(each.shape, each.dtype)) for each in results]
        node.outputs = results
        self.add(node)
        return results

    def _result(self, name: str, kind: Any) -> Wire:
        sizes = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in kind.shape.dim]
        shape = tuple(sizes) if kind.HasField("shape") else (-1,)
        return Wire(self, name, shape, helper.tensor_dtype_to_np_dtype(kind.elem_type))

    def behind(self, wires: Iterable[Wire]) -> list[Operator]:
        """The nodes that `wires` need, in order."""
        needed: set[Wire | None] = set(wires)
        kept = []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        return kept[::-1]


@dataclass(eq=False)
class Draft:
    """A model before it is written out."""

    ox: Builder
    inputs: list[Wire]
    outputs: dict[str, Wire]
    requirements: list[Requirement]
    weights: dict[str, Callable[[], HostArray]]
    labels: dict[str, dict[int, str]] = field(default_factory=dict)  # of dynamic axes

    def ends(self) -> list[Wire]:
        return [*self.outputs.values(), *(each.holds for each in self.requirements)]


_REFUSALS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    TypeError,
    ValueError,
)


def _is_in(kind: str, opset: int) -> bool:
    try:
        onnx.defs.get_schema(kind, opset)
    except onnx.defs.SchemaError:
        return False
    return True


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
