"""One step of a backward pass, as users see it."""

from __future__ import annotations

from adept.graph.values import Held, Value, fetch
from adept.tensors.tensor import Tensor
from adept.tracing.naming.namer import Namer
from adept.tracing.naming.source import Source
from adept.tracing.recording.records import StepRecord


def held_tensor(held: Held, value: Value) -> Tensor:
    return Tensor._wrap(fetch(held), value.device)


class Step:
    """One op's turn in a backward pass. Get it from a Stepper."""

    def __init__(self, record: StepRecord, namer: Namer) -> None:
        self._record, self._namer = record, namer
        reached = [at for at, held in enumerate(record.upstream) if held is not None]
        self._output = reached[0] if reached else 0

    @property
    def op(self) -> str:
        """The op, such as "mul"."""
        return self._record.call.op.name

    @property
    def name(self) -> str:
        """The name of the tensor that the op computed."""
        return self._namer.name(self._record.call.outputs[self._output])

    @property
    def scope(self) -> str:
        """The scope that the op ran in; "" outside any."""
        return self._record.call.scope.path

    @property
    def source(self) -> Source:
        """Where the op was written: `.file`, `.line` and `.text`."""
        return self._namer.sources.source(self._record.call.site)

    @property
    def upstream(self) -> Tensor | None:
        """The gradient of the op's result (the first that got one, if it has several)."""
        held = self._record.upstream[self._output]
        return None if held is None else held_tensor(held, self._record.call.outputs[self._output])

    @property
    def contributions(self) -> list[Tensor]:
        """What each input that gets a gradient received. Each carries that input's `.name`."""
        tensors = []
        for sent in self._record.sent:
            value = self._record.call.inputs[sent.position]
            tensors.append(held_tensor(sent.gradient, value))
            tensors[-1].name = self._namer.name(value)
        return tensors

    def __repr__(self) -> str:
        return f"<Step back through {self.name} ({self.op}) at {self.source}>"
