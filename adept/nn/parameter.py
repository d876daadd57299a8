"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.state import unobserved
from adept.tensors.creation.filled import zeros
from adept.tensors.tensor import Tensor

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor to be trained. Assigned to a module, it appears in `module.parameters()`.

    It is a new leaf that shares its values with `data`.
    """

    __slots__ = ()

    _is_parameter = True

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        _share(self, data)
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that is not trained. Assigning it to a module is like `register_buffer`."""

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        _share(self, data)
        self.requires_grad_(data is not None and data.requires_grad)
        self.persistent = persistent


def _share(member: Tensor, data: Tensor | None) -> None:
    """Start `member` as a leaf that shares the values of `data`."""
    if data is None:
        data = zeros(0)
    if not isinstance(data, Tensor):
        raise TypeError(
            f"{type(member).__name__} takes a tensor, not {type(data).__name__}. "
            "Make one with adept.tensor(...)."
        )
    if data.grad_fn is not None:
        source = data.detach()  # this cuts a gradient, which a recording should show
    else:
        with unobserved():
            source = data.detach()
    member._take_place_of(source)


def new_parameter(*shape: int, device: DeviceLike | None, dtype: DType | None) -> Parameter:
    """A parameter of zeros for a layer to initialise."""
    parameter = Parameter(zeros(shape, device=device, dtype=dtype))
    parameter._alias = None  # nobody shares its values, and ops are quicker for knowing that
    return parameter
