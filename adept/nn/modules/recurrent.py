"""Recurrent layers, which run a cell along a whole sequence."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.op import ShapeError
from adept.graph.state import local
from adept.nn import functional as F
from adept.nn.modules.cells import GRURecurrence, LSTMRecurrence, PlainRecurrence, Recurrence, State
from adept.nn.parameter import new_parameter
from adept.nn.utils.rnn import PackedSequence
from adept.ops.layers.recurrence import StepLinear
from adept.tensors.dispatch import apply
from adept.tensors.structure.joining import cat, stack
from adept.tensors.tensor import Tensor

__all__ = ["GRU", "LSTM", "RNN"]


class _Layers(Recurrence):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError("num_layers must be 1 or more, and dropout between 0 and 1.")
        if proj_size and not (isinstance(self, LSTMRecurrence) and 0 < proj_size < hidden_size):
            raise ValueError("Only an LSTM takes proj_size, which must be less than hidden_size.")
        if dropout and num_layers == 1:
            warnings.warn("dropout acts between layers, so it needs num_layers > 1.", stacklevel=2)
        self.num_layers, self.batch_first, self.dropout = num_layers, batch_first, float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._directions = ("", "_reverse") if bidirectional else ("",)
        output_size = len(self._directions) * (proj_size or hidden_size)
        for layer in range(num_layers):
            shapes = self._shapes(output_size if layer else input_size)
            if proj_size:
                shapes["weight_hr"] = (proj_size, hidden_size)
            for direction in self._directions:
                for name, shape in shapes.items():
                    parameter = new_parameter(*shape, device=device, dtype=dtype)
                    self.register_parameter(f"{name}_l{layer}{direction}", parameter)
        self._flat_weights_names = list(self._parameters)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """Does nothing. In PyTorch it arranges memory for cuDNN, and changes no result."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at every step, and every layer's final state.

        `input` is (steps, batch, input_size), with `batch_first` (batch, steps, input_size), or
        has no batch. The state is (layers · directions, batch, hidden_size) in either case.
        """
        runs = self.num_layers * len(self._directions)
        output: Tensor | PackedSequence
        if isinstance(input, PackedSequence):
            self._check_input(input.data, (2,))
            sizes = input.batch_sizes.tolist()
            state = self._first_state(hx, input.data, (runs, sizes[0]))
            data, state = self._run(input.data, _reorder(state, input.sorted_indices), 0, sizes)
            output, state = input._replace(data=data), _reorder(state, input.unsorted_indices)
        else:
            self._check_input(input, (2, 3))
            time = 1 if self.batch_first and input.ndim == 3 else 0
            if input.shape[time] == 0:
                raise ShapeError(f"{type(self).__name__} needs a sequence of one step or more.")
            batch = (input.shape[1 - time],) if input.ndim == 3 else ()
            # On the CPU, PyTorch's autocast lowers the state of only this case.
            cast_as = "lstm" if isinstance(self, LSTM) and not self.proj_size else "rnn"
            state = self._first_state(hx, input, (runs, *batch), cast_as)
            output, state = self._run(input, state, time)
        return output, state if len(state) > 1 else state[0]

    def _run(
        self, x: Tensor, first: State, time: int, sizes: Sequence[int] | None = None
    ) -> tuple[Tensor, State]:
        """All the layers. Steps lie along `time`; in packed data they have `sizes` rows each."""
        if local.state.scope.label is self._place:
            local.state.scope.is_recurrent = True
        finals: list[State] = []
        for layer in range(self.num_layers):
            if layer and self.dropout:
                x = F.dropout(x, self.dropout, self.training)
            x = self._layer(x, layer, first, finals, time, sizes)
        return x, tuple(stack(parts) for parts in zip(*finals))

    def _layer(
        self,
        x: Tensor,
        layer: int,
        first: State,
        finals: list[State],
        time: int,
        sizes: Sequence[int] | None,
    ) -> Tensor:
        """One layer's output. Its final state in each direction is added to `finals`."""
        outputs = []
        for direction in self._directions:
            suffix = f"_l{layer}{direction}"
            # The inputs do not depend on the state, so one product serves every step.
            mapped = F.linear(x, *self._affine("ih", suffix))
            steps = mapped.unbind(time) if sizes is None else mapped.split(sizes)
            start = tuple(part[len(finals)] for part in first)
            hidden, final = self._scan(steps, start, suffix, backwards=bool(direction))
            outputs.append(stack(hidden, time) if sizes is None else cat(hidden))
            finals.append(final)
        return cat(outputs, -1) if self.bidirectional else outputs[0]

    def _affine(self, which: str, suffix: str) -> tuple[Tensor, Tensor | None]:
        bias = getattr(self, f"bias_{which}{suffix}") if self.bias else None
        return getattr(self, f"weight_{which}{suffix}"), bias

    def _scan(
        self, steps: Sequence[Tensor], state: State, suffix: str, backwards: bool
    ) -> tuple[list[Tensor], State]:
        """One layer in one direction: its output at each step, and its final state."""
        weight, bias = self._affine("hh", suffix)
        outputs = []
        for from_input in reversed(steps) if backwards else steps:
            # Packed sequences come longest first, and those too short for this step sit it out.
            rows = len(from_input)
            everyone = from_input.ndim == 1 or rows == len(state[0])
            old = state if everyone else tuple(part[:rows] for part in state)
            new = self._step(from_input, old, weight, bias)
            if self.proj_size:
                new = (
                    apply(StepLinear(), new[0], getattr(self, f"weight_hr{suffix}"), None),
                    new[1],
                )
            outputs.append(new[0])
            state = new if everyone else tuple(cat([a, b[rows:]]) for a, b in zip(new, state))
        return outputs[::-1] if backwards else outputs, state

    def extra_repr(self) -> str:
        return super().extra_repr() + self._changed(
            proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )


def _reorder(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class RNN(PlainRecurrence, _Layers):
    """h ← tanh(W_ih · x + W_hh · h + biases) at each step: `output, h = rnn(sequence)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        options = bias, batch_first, dropout, bidirectional
        super().__init__(input_size, hidden_size, num_layers, *options, 0, device, dtype)
        self._choose(nonlinearity)


class LSTM(LSTMRecurrence, _Layers):
    """A recurrent layer whose gates guard a memory cell: `output, (h, c) = lstm(sequence)`."""

    def _state_widths(self) -> Sequence[int]:
        return [self.proj_size or self.hidden_size, self.hidden_size]


class GRU(GRURecurrence, _Layers):
    """A recurrent layer whose gates blend the old state and a new: `output, h = gru(sequence)`."""
