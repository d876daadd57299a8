"""One step of a backward pass, as users see it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adept.graph.state import unobserved
from adept.records.data import Data, NotKeptError
from adept.records.passes import Names
from adept.records.sources import Source, source_of
from adept.records.tables import StepRecord
from adept.tensors.tensor import Tensor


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

    def __init__(self, record: StepRecord, names: Names) -> None:
        self._record, self._names = record, names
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
