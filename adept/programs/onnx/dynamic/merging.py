"""One graph from drafts that differ only in their sizes and constants."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TypeAlias

from adept.backend.base import Shape
from adept.programs.onnx.builder import Builder, Draft, Operator, Requirement
from adept.programs.onnx.dynamic.formulas import Formulas, NoFormula
from adept.programs.onnx.dynamic.refusal import refusal
from adept.programs.onnx.wires import Wire

Bundle: TypeAlias = tuple[Wire, ...]  # one wire, as it is in each draft

# The sizes that these give are read from their results, as they may be no product of others.
_RESIZING = {"Concat", "Conv", "ConvTranspose", "MaxPool", "Slice"}
_LEAST_DRAFTS = 3  # any two points lie on a line


def merged(
    drafts: Sequence[Draft], labels: dict[str, dict[int, str]]
) -> tuple[Draft, set[Operator]]:
    """The dynamic draft, and those of its nodes that compute what was a constant."""
    for hidden in itertools.zip_longest(*[draft.ox.hidden for draft in drafts]):
        if len(set(hidden)) > 1:
            raise refusal(f"{next(filter(None, hidden))[1]} would take more of a larger input")
    alike: dict[tuple[str, ...], list[Draft]] = {}
    for draft in drafts:  # a size that happens to equal another can spare a draft a Reshape
        nodes = draft.ox.behind(draft.ends())
        alike.setdefault(tuple(x.kind for x in nodes if x.value is None), []).append(draft)
    most = max(alike.values(), key=len)
    merger = _Merger(most if len(most) >= _LEAST_DRAFTS else drafts, labels)
    return merger.draft(), merger.folded


def _common(shapes: Sequence[Shape]) -> Shape:
    return tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes))


class _Merger:
    def __init__(self, drafts: Sequence[Draft], labels: dict[str, dict[int, str]]) -> None:
        self.drafts, self.first, self.labels = drafts, drafts[0], labels
        self.ox = Builder(self.first.ox.opset)
        self.ox.rounded = self.first.ox.rounded
        self.formulas = Formulas(self.ox)
        self.folded: set[Operator] = set()
        self.wires: dict[Bundle, Wire] = {}
        self.named: dict[tuple[int, ...], str] = {}  # the inputs' dynamic sizes

    def draft(self) -> Draft:
        first = self.first
        if len({(len(x.outputs), len(x.requirements)) for x in self.drafts}) > 1:
            raise refusal("the number of its results depends on the size")
        for name in (*(wire.name for wire in first.inputs), *first.outputs, *first.weights):
            self.ox.unique(name)
        inputs = [self._input(bundle) for bundle in zip(*[x.inputs for x in self.drafts])]
        ends = list(zip(*[x.ends() for x in self.drafts]))
        for nodes in self._paired(ends):
            self._copy(nodes)
        wires = [self._wire(bundle) for bundle in ends]
        labels = dict(self.labels)
        for name, bundle in zip(first.outputs, ends):
            axes = enumerate(zip(*[wire.shape for wire in bundle]))
            known = {axis: self.named[sizes] for axis, sizes in axes if sizes in self.named}
            labels[name] = known | labels.get(name, {})
        holding = zip(wires[len(first.outputs) :], first.requirements)
        requirements = [Requirement(wire, each.otherwise) for wire, each in holding]
        self.ox.fixed = first.ox.fixed
        outputs = dict(zip(first.outputs, wires))
        return Draft(self.ox, inputs, outputs, requirements, first.weights, labels)

    def _like(self, bundle: Bundle, name: str) -> Wire:
        wire = Wire(self.ox, name, _common([x.shape for x in bundle]), bundle[0].dtype)
        return self.wires.setdefault(bundle, wire)

    def _input(self, bundle: Bundle) -> Wire:
        wire = self._like(bundle, bundle[0].name)
        for axis, label in self.labels.get(wire.name, {}).items():
            sizes = tuple(each.shape[axis] for each in bundle)
            self.named.setdefault(sizes, label)
            self.formulas.sizes.setdefault(sizes, (wire, axis))
        return wire

    def _makers(self, bundle: Bundle) -> list[Operator]:
        """None at all for an input or a weight."""
        found = [draft.ox.makers.get(wire) for draft, wire in zip(self.drafts, bundle)]
        nodes = [node for node in found if node is not None]
        forms = {x and (x.kind, repr(x.attributes), *(not y for y in x.inputs)) for x in found}
        if nodes and len(forms) > 1:
            raise refusal(f"what leads to {nodes[0].cause} depends on the size")
        return nodes

    def _paired(self, ends: Sequence[Bundle]) -> list[tuple[Operator, ...]]:
        """The nodes behind `ends` that are no constants, each as it is in every draft, in order."""
        waiting, found = list(ends), dict[tuple[Operator, ...], None]()
        while waiting:
            nodes = tuple(self._makers(waiting.pop()))
            if nodes and nodes[0].value is None and nodes not in found:
                found[nodes] = None
                waiting += filter(all, zip(*[node.inputs for node in nodes]))
        order = {node: at for at, node in enumerate(self.first.ox.behind(self.first.ends()))}
        return sorted(found, key=lambda nodes: order[nodes[0]])

    def _copy(self, nodes: Sequence[Operator]) -> None:
        node = nodes[0]
        self.ox.scope, self.ox.cause = node.name.removesuffix(node.name.split("/")[-1]), node.cause
        given = zip(*[each.inputs for each in nodes])
        inputs = [self._wire(bundle) if bundle[0] else None for bundle in given]
        bundles = list(zip(*[each.outputs for each in nodes]))
        outputs = [self._like(each, self.ox.unique(each[0].name)) for each in bundles]
        self.ox.add(dataclasses.replace(node, name=outputs[0].name, inputs=inputs, outputs=outputs))
        if node.kind in _RESIZING:
            for axis, sizes in enumerate(zip(*[wire.shape for wire in bundles[0]])):
                if len(set(sizes)) > 1 and sizes not in self.named:
                    self.formulas.sizes[sizes] = outputs[0], axis

    def _wire(self, bundle: Bundle) -> Wire:
        if bundle in self.wires:
            return self.wires[bundle]
        arrays = [node.value for node in self._makers(bundle) if node.value is not None]
        if not arrays:
            if len({(wire.name, wire.shape) for wire in bundle}) > 1:
                raise refusal(f"the weight that {self.ox.cause} takes depends on the size")
            return self._like(bundle, bundle[0].name)
        before = len(self.ox.nodes)
        try:
            wire = self.wires[bundle] = self.formulas.array(arrays)
        except NoFormula:
            raise refusal(
                f"{self.ox.cause} takes numbers that follow from the size in no simple way"
            ) from None
        self.folded.update(self.ox.nodes[before:])
        return wire
