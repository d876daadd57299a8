"""The Evaluator of a pass that came from a file, which may say anything."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from adept.backend.base import Shape
from adept.backend.devices import CPU
from adept.capturing.evaluation.evaluator import EngineEvaluator
from adept.capturing.evaluation.extents import MaskShape
from adept.capturing.evaluation.recipes import extent, op_from
from adept.records.file.cells import Json
from adept.records.measure import Placed
from adept.records.ops import OpInfo
from adept.records.tables import Call, Value

# An op may make so many elements, or so many times as many as the largest of its tensors has.
_ALWAYS_AFFORDABLE, _MOST_GROWTH = 1 << 22, 16
_SMALL_TENSOR = 1 << 16


class LoadedEvaluator(EngineEvaluator):
    """It runs built-in ops on the CPU, in memory that is in proportion to the file's arrays."""

    def __init__(self, recipes: Mapping[OpInfo, Json], largest_array: int) -> None:
        made = ((info, op_from(recipe)) for info, recipe in recipes.items())
        # The viewer runs elementwise ops unasked.
        ops = {info: op for info, op in made if op and op.elementwise == info.elementwise}
        super().__init__(ops, defaultdict(lambda: CPU))
        self._recipes, self._largest = recipes, max(largest_array, _SMALL_TENSOR)

    def recipe(self, op: OpInfo) -> Json:
        return self._recipes[op]

    def can_run(self, call: Call) -> bool:
        return self._is_built_in(call)

    def vjp(
        self, call: Call, position: int, upstream: Placed | None, result: int = 0
    ) -> Placed | None:
        shape = call.outputs[0].shape if call.op.elementwise else None
        return self._attempt(shape, super().vjp, call, position, upstream, result)

    def jvp(self, call: Call, tangents: Mapping[int, Placed]) -> Sequence[Placed | None] | None:
        try:
            return super().jvp(call, tangents) if self._is_built_in(call) else None
        except Exception:  # the op refuses the file's operands
            return None

    def factors(self, call: Call, position: int, element: Shape, result: int) -> Placed | None:
        shape = call.outputs[result].shape
        return self._attempt(shape, super().factors, call, position, element, result)

    def _attempt(
        self, shape: Shape | None, compute: Callable[..., Placed | None], call: Call, *rest: object
    ) -> Placed | None:
        """None if the op refuses the file's operands, or does not give a result of `shape`."""
        try:
            found = compute(call, *rest) if self._is_built_in(call) else None
        except Exception:
            return None
        return found if found and shape in (None, found[0].shape) else None

    def _is_built_in(self, call: Call) -> bool:
        if call.op not in self.ops:
            return False
        largest = max(math.prod(_filled(value)) for value in (*call.tensors(), *call.results))
        shapes = [_filled(x) if type(x) is Value else () for x in call.inputs]
        try:
            made = extent(self.ops[call.op], shapes)
        except Exception:  # its arguments and operands do not go together
            return False
        return largest <= self._largest and made <= max(_ALWAYS_AFFORDABLE, _MOST_GROWTH * largest)


def _filled(value: Value) -> Shape:
    """A tensor with no elements may still make a large result."""
    sizes = tuple(size or 1 for size in value.shape)
    return MaskShape(sizes) if value.dtype.kind == "b" else sizes
