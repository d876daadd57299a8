"""One backward pass, indexed for the rules that examine it."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from adept.graph.node import Call
from adept.graph.op import View
from adept.graph.scopes import Place
from adept.graph.sites import Site
from adept.graph.values import Deferred, Held, Value
from adept.ops.conversion import Cast, MakeLeaf, Transfer
from adept.tracing.looking import measure
from adept.tracing.looking.snapshot import Snapshot, tensors_of
from adept.tracing.naming.namer import Namer
from adept.tracing.naming.phrases import shorten
from adept.tracing.naming.source import Source
from adept.tracing.recording.records import Sent, StepRecord

if TYPE_CHECKING:
    from adept.nn.modules.module import Module

# Ops that make a layer when one of their operands is a weight.
PRODUCTS = frozenset({
    "linear", "matmul", "mm", "bmm", "mv", "dot", "addmm", "baddbmm", "einsum", "tensordot",
    "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
})  # fmt: skip


class Case:
    def __init__(
        self,
        snapshot: Snapshot,
        model: Module | None = None,
        norms: Mapping[int, float] | None = None,
    ) -> None:
        self.snapshot, self.model = snapshot, model
        self.steps = snapshot.backward.steps
        self.step_of = {step.call: number for number, step in enumerate(self.steps, 1)}
        self._known_norms = norms or {}

    @functools.cached_property
    def by_op(self) -> dict[str, list[Call]]:
        """The calls in the picture, in forward order, so that a rule reads only its own."""
        calls: dict[str, list[Call]] = {}
        for call in self.snapshot.calls:
            calls.setdefault(call.op.name, []).append(call)
        return calls

    @functools.cached_property
    def arrivals(self) -> dict[Value, list[tuple[StepRecord, Sent]]]:
        """Per value, the gradients that it was sent."""
        arrivals: dict[Value, list[tuple[StepRecord, Sent]]] = {}
        for step in self.steps:
            inputs = step.call.inputs
            for sent in step.sent:
                arrivals.setdefault(inputs[sent.position], []).append((step, sent))
        return arrivals

    @functools.cached_property
    def leaves(self) -> list[Value]:
        """The values at which the gradient ends, in forward order."""
        makers, stepped = self.snapshot.makers, self.step_of
        return [value for value in reversed(self.arrivals) if makers.get(value) not in stepped]

    @functools.cached_property
    def called_models(self) -> list[Module]:
        """The outermost modules that the pass goes through, in forward order."""
        places: dict[Place, None] = {}
        for scope in dict.fromkeys(step.call.scope for step in reversed(self.steps)):
            outermost = None
            while scope.parent is not None:
                outermost = scope.label if isinstance(scope.label, Place) else outermost
                scope = scope.parent
            if outermost is not None:
                places[outermost] = None
        modules = [place.module() for place in places if hasattr(place, "module")]
        return [module for module in modules if module is not None]

    @functools.cached_property
    def _norms(self) -> Mapping[int, float]:
        backward = self.snapshot.backward
        held = [*zip(backward.seeds, backward.roots)]
        for step in () if self._known_norms else self.steps:
            held += zip(step.upstream, step.call.outputs)
            held += [(sent.gradient, step.call.inputs[sent.position]) for sent in step.sent]
        if backward.changes:
            values = {key: v for v in self.snapshot.values for key in (v, v.identity)}
            held += [(each.after, values[each.key]) for each in backward.changes]
        missing = {
            id(array): (array, value.device)
            for array, value in held
            if array is not None and not isinstance(array, Deferred)
        }
        measured = measure.norms(list(missing.values())).tolist()
        return {**self._known_norms, **dict(zip(missing, measured))}

    @property
    def gradients_are_finite(self) -> bool:
        return all(map(math.isfinite, self._norms.values()))

    @functools.cached_property
    def largest_norm(self) -> float:
        return max(filter(math.isfinite, self._norms.values()), default=0.0)

    def norm(self, gradient: Held) -> float:
        """0 for a gradient that is absent or was not kept."""
        return self._norms.get(id(gradient), 0.0)

    def upstream_norm(self, step: StepRecord) -> float:
        if len(step.upstream) == 1:
            return self._norms.get(id(step.upstream[0]), 0.0)
        return sum(map(self.norm, step.upstream))

    def sent_norm(self, step: StepRecord, sent: Sent) -> float:
        if isinstance(sent.gradient, Deferred):  # a slice's gradient is its upstream amid zeros
            return self.upstream_norm(step)
        return self.norm(sent.gradient)

    def step_at(self, value: Value) -> StepRecord | None:
        """The step back through the op that made `value`."""
        call = self.snapshot.makers.get(value)
        return self.steps[self.step_of[call] - 1] if call in self.step_of else None

    def maker(self, value: Value) -> Call | None:
        """The call that made a value, also if that lies beyond the picture."""
        call = self.snapshot.makers.get(value)
        record = None if call else self.snapshot.origin(value)
        return record.call if record else call

    def weight_of(self, call: Call) -> Value | None:
        """If the call is a layer, its weight: a leaf, perhaps transposed, cast or moved."""
        name = call.op.name
        if (name not in PRODUCTS and name != "mul") or len(call.inputs) < 2:
            return None
        found = [leaf for leaf in map(self._leaf_behind, tensors_of(call)) if leaf is not None]
        trained = [leaf for leaf in found if leaf.requires_grad]
        if name.startswith(("linear", "conv")):
            return self._leaf_behind(call.inputs[1]) or call.inputs[1]
        if name == "mul" or trained:
            return max(trained, key=lambda leaf: len(leaf.shape), default=None)
        return found[-1] if found else None

    def _leaf_behind(self, value: Value) -> Value | None:
        for _ in range(4):
            call = self.snapshot.makers.get(value)
            if call is None or isinstance(call.op, MakeLeaf):
                return value
            if not isinstance(call.op, View | Cast | Transfer):
                return None
            value = call.inputs[0]
        return None

    def name(self, value: Value) -> str:
        namer = self.snapshot.namer
        maker = self.maker(value) if namer.is_leaf(value) else None
        if maker is not None and not value.requires_grad and value not in self.snapshot.values:
            namer = Namer([maker], {})  # it lies beyond the picture
        return shorten(namer.name(value), 60)

    def names(self, values: list[Value]) -> list[str]:
        """Whole names, one per tensor."""
        distinct = {value.identity or value: value for value in values}
        return [self.snapshot.namer.name(value) for value in distinct.values()]

    def layer_name(self, call: Call) -> str:
        """The module that ran a call, or else the name of its result."""
        path = call.scope.path
        if not path or isinstance(call.scope.label, str):
            return self.name(call.outputs[0])
        return f"layer {path}" if path[0].isdigit() else path

    def source(self, site: Site | None) -> Source | None:
        return None if site is None else self.snapshot.namer.sources.source(site)


def oldest_first(leaves: Iterable[Value]) -> list[Value]:
    """In the order in which their tensors were made, which is how a model lists them."""
    return sorted(leaves, key=lambda leaf: leaf.identity.born if leaf.identity else -1)
