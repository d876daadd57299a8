"""One step of a backward pass, as users see it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adept.graph.state import unobserved
from adept.records.data import Data, NotKeptError
from adept.records.evaluator import Evaluator
from adept.records.formulas.shares import Naming, ShareFormula
from adept.records.formulas.text import PlainText
from adept.records.formulas.tree import Symbol
from adept.records.measure import Placed
from adept.records.passes import Names
from adept.records.sources import Source, source_of
from adept.records.tables import StepRecord, Value
from adept.tensors.tensor import Tensor

_MOST_IN_JACOBIAN = 256


def _constant(value: float, digits: int) -> str:
    return f"{value:.{digits}g}".replace("-", "−")


_as_text = PlainText(_constant).write


def tensor_of(data: Data) -> Tensor:
    placed = data.placed()
    if placed is None:
        raise NotKeptError("The gradients of this step were not kept whole.")
    return Tensor._wrap(*placed)


def meets(condition: Callable[[Step], Any], step: Step) -> bool:
    """Whether `condition(step)` is true. What it computes is not recorded."""
    with unobserved():
        return bool(condition(step))


class Step:
    """One op's turn in a backward pass. Get it from a Stepper."""

    def __init__(
        self,
        record: StepRecord,
        names: Names,
        evaluator: Evaluator,
        find: Callable[[Value], Placed | None] = lambda value: value.data.placed(),
    ) -> None:
        self._record, self._names, self._evaluator, self._find = record, names, evaluator, find
        reached = [at for at, data in enumerate(record.upstream) if data is not None]
        self._output = reached[0] if reached else 0

    @property
    def op(self) -> str:
        """The op, such as "mul"."""
        return self._record.call.op.name

    @property
    def name(self) -> str:
        """The name of the tensor that the op computed."""
        return self._names.name(self._record.call.outputs[self._output])

    @property
    def scope(self) -> str:
        """The scope that the op ran in; "" outside any."""
        return self._record.call.scope.path

    @property
    def source(self) -> Source:
        """Where the op was written: `.file`, `.line` and `.text`."""
        return source_of(self._record.call.site)

    @property
    def value(self) -> Tensor:
        """What the op computed (of several results, the one that `upstream` is for)."""
        placed = self._find(self._record.call.outputs[self._output])
        if placed is None:
            raise NotKeptError(
                f"The value of {self.name} was not kept, and cannot be computed again. "
                "Run `%load_ext adept` first, or compute it inside `with adept.record():`."
            )
        return self._named(placed, self.name)

    @property
    def local_derivatives(self) -> list[Tensor | None]:
        """The derivative of `value` by each input in `contributions`.

        For an elementwise op it has the shape of `value`. For another it is the Jacobian, with the
        input's axes last; or None if either has over 256 elements, as for a custom function.
        """
        call, found = self._record.call, []
        for sent in self._record.sent:
            if call.op.elementwise:
                placed = self._evaluator.vjp(call, sent.position, None)
            else:
                placed = self._jacobian(sent.position)
            found.append(
                placed and self._named(placed, self._names.name(call.inputs[sent.position]))
            )
        return found

    @property
    def formula(self) -> str:
        """The chain rule, with a line for each input in `contributions`. L is the loss."""
        call = self._record.call
        reached = {value for value, data in zip(call.outputs, self._record.upstream) if data}
        naming = Naming(Symbol("L"), self._names.name, lambda value: value.id, digits=6)
        shares = (ShareFormula(sent, reached, naming) for sent in self._record.sent)
        return "\n".join(
            f"{_as_text(x.gradient(x.value))} += {_as_text(x.share())}" for x in shares
        )

    def _jacobian(self, position: int) -> Placed | None:
        call = self._record.call
        result, operand = call.outputs[self._output].shape, call.inputs[position].shape
        if not all(0 < math.prod(shape) <= _MOST_IN_JACOBIAN for shape in (result, operand)):
            return None
        columns = []
        for element in np.ndindex(operand):
            column = self._evaluator.factors(call, position, element, self._output)
            if column is None:
                return None
            columns.append(column)
        arrays, device = [array for array, _ in columns], columns[0][1]
        return device._backend.run(
            lambda xp: xp.stack(arrays, axis=-1).reshape(result + operand)
        ), device

    def _named(self, placed: Placed, name: str) -> Tensor:
        tensor = Tensor._wrap(*placed)
        tensor.name = name
        return tensor

    @property
    def upstream(self) -> Tensor | None:
        """The gradient of the op's result (the first that got one, if it has several)."""
        data = self._record.upstream[self._output]
        return None if data is None else tensor_of(data)

    @property
    def contributions(self) -> list[Tensor]:
        """What each input that gets a gradient received. Each carries that input's `.name`."""
        tensors = []
        for sent in self._record.sent:
            value = self._record.call.inputs[sent.position]
            tensors.append(tensor_of(sent.gradient))
            tensors[-1].name = self._names.name(value)
        return tensors

    def __repr__(self) -> str:
        return f"<Step back through {self.name} ({self.op}) at {self.source}>"
