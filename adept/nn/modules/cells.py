"""One time step of a recurrent network: the arithmetic, and the layers that take a single step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from adept.backend.base import Shape
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType, is_floating
from adept.backend.foreign import refuse_pytorch
from adept.backend.gpu.base import GpuBackend
from adept.graph.op import ShapeError
from adept.nn import functional as F, init
from adept.nn.modules.module import Module
from adept.nn.parameter import new_parameter
from adept.ops.layers.recurrence import LstmStep, StepLinear
from adept.tensors.dispatch import apply
from adept.tensors.dispatch.autocast import cast_operands
from adept.tensors.dispatch.composite import apply_whole, parts_are_followed
from adept.tensors.tensor import Tensor

__all__ = ["GRUCell", "LSTMCell", "RNNCell"]

State: TypeAlias = tuple[Tensor, ...]  # (hidden,), or for an LSTM (hidden, cell)


class Recurrence(Module):
    """What cells and whole recurrent layers share."""

    _gates: ClassVar[int]
    _repr_format = "{input_size}, {hidden_size}"

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        if input_size < 1 or hidden_size < 1:
            raise ValueError(f"The sizes must be positive, not {input_size} and {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias

    def _step(self, from_input: Tensor, state: State, weight: Tensor, bias: Any) -> State:
        """The next state, given the input after its affine map, and the hidden state's map."""
        raise NotImplementedError(f"{type(self).__name__} needs a _step method.")

    def _state_widths(self) -> Sequence[int]:
        return [self.hidden_size]

    def _shapes(self, input_size: int) -> dict[str, Shape]:
        rows = self._gates * self.hidden_size
        weights = {"weight_ih": (rows, input_size), "weight_hh": (rows, self._state_widths()[0])}
        return {**weights, **({"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {})}

    def reset_parameters(self) -> None:
        """Draw all the parameters afresh, evenly from ±1/√hidden_size."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters(recurse=False):
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: Tensor, ndims: tuple[int, ...]) -> None:
        got = f"but got shape {tuple(input.shape)}."
        if input.ndim not in ndims:
            counts = " or ".join(map(str, ndims))
            raise ValueError(f"{type(self).__name__} takes {counts} dimensions, {got}")
        if input.shape[-1] != self.input_size:
            raise ShapeError(f"{type(self).__name__} takes {self.input_size} features last, {got}")

    def _first_state(self, hx: Any, like: Tensor, leading: Shape, cast_as: str = "rnn") -> State:
        """`hx` as a checked tuple; zeros if it is None."""
        shapes = [(*leading, width) for width in self._state_widths()]
        refuse_pytorch(type(self).__name__, hx)
        if hx is None:
            hx = [like.new_full(shape, 0.0) for shape in shapes]
        state = (hx,) if isinstance(hx, Tensor) else tuple(hx)
        given = [tuple(part.shape) for part in state]
        if given != shapes:
            raise ShapeError(
                f"For this input, {type(self).__name__}'s state must have shape "
                f"{' and '.join(map(str, shapes))}, not {' and '.join(map(str, given))}."
            )
        return tuple(cast_operands(cast_as, state))


class PlainRecurrence(Recurrence):
    _gates = 1

    def _choose(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity is 'tanh' or 'relu', not {nonlinearity!r}.")
        self.nonlinearity = nonlinearity

    def _step(self, from_input: Tensor, state: State, weight: Tensor, bias: Any) -> State:
        total = from_input + apply(StepLinear(), state[0], weight, bias)
        return (total.tanh() if self.nonlinearity == "tanh" else F.relu(total),)


class LSTMRecurrence(Recurrence):
    _gates = 4

    def _state_widths(self) -> Sequence[int]:
        return [self.hidden_size] * 2

    def _step(self, from_input: Tensor, state: State, weight: Tensor, bias: Any) -> State:
        operands = state[1], from_input, *cast_operands("linear", (state[0], weight, bias))
        if parts_are_followed(*operands) or not _fit_one_op(operands):
            return LstmStep().decompose(*operands)
        new: State = apply_whole(LstmStep(), *operands)
        return new


def _fit_one_op(operands: Sequence[Any]) -> bool:
    """Otherwise the parts cast or broadcast them, or say what is wrong with them."""
    if not all(x is None or isinstance(x, Tensor) for x in operands):
        return False  # the ops say what is wrong with it
    cell, from_input, _, weight, bias = operands
    gates = (4 * cell._array.shape[-1],)
    if from_input._array.shape[-1:] != gates or weight._array.shape[:-1] != gates:
        return False
    if bias is not None and bias._array.shape != gates:
        return False
    kinds = {(x._array.dtype, x._device) for x in operands if x is not None}
    (dtype, device), *others = kinds
    has_kernels = isinstance(device._backend, GpuBackend) and device._backend.runs_cuda
    return not others and is_floating(dtype) and (dtype.itemsize > 2 or has_kernels)


class GRURecurrence(Recurrence):
    _gates = 3

    def _step(self, from_input: Tensor, state: State, weight: Tensor, bias: Any) -> State:
        from_hidden = apply(StepLinear(), state[0], weight, bias)
        x_reset, x_keep, x_new = from_input.chunk(3, -1)
        h_reset, h_keep, h_new = from_hidden.chunk(3, -1)
        reset, keep = (x_reset + h_reset).sigmoid(), (x_keep + h_keep).sigmoid()
        candidate = (x_new + reset * h_new).tanh()
        return (candidate + keep * (state[0] - candidate),)


class _Cell(Recurrence):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        for name, shape in self._shapes(input_size).items():
            self.register_parameter(name, new_parameter(*shape, device=device, dtype=dtype))
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Tensor | tuple[Tensor, Tensor] | None = None) -> Any:
        """The state after one more input, of shape (batch, input_size) or (input_size,)."""
        self._check_input(input, (1, 2))
        state = self._first_state(hx, input, input.shape[:-1])
        from_input = F.linear(input, self.weight_ih, self.bias_ih)
        state = self._step(from_input, state, self.weight_hh, self.bias_hh)
        return state if len(state) > 1 else state[0]

    def extra_repr(self) -> str:
        return super().extra_repr() + self._changed(bias=True)


class RNNCell(PlainRecurrence, _Cell):
    """One step of `RNN`: `h = cell(x, h)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._choose(nonlinearity)

    def extra_repr(self) -> str:
        return super().extra_repr() + self._changed(nonlinearity="tanh")


class LSTMCell(LSTMRecurrence, _Cell):
    """One step of `LSTM`: `h, c = cell(x, (h, c))`."""


class GRUCell(GRURecurrence, _Cell):
    """One step of `GRU`: `h = cell(x, h)`."""
