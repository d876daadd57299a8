"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import weakref

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.sites import capture_site
from adept.graph.state import unobserved
from adept.tensors.creation import zeros
from adept.tensors.tensor import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor to be trained. Assigned to a module, it appears in `module.parameters()`.

    It is a new leaf that shares its values with `data`.
    """

    __slots__ = ()

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is None:
            data = zeros(0)
        if not isinstance(data, Tensor):
            raise TypeError(
                f"Parameter takes a tensor, not {type(data).__name__}. "
                "Make one with adept.tensor(...)."
            )
        if data.grad_fn is not None:
            source = data.detach()  # this cuts a gradient, which a recording should show
        else:
            with unobserved():
                source = data.detach()
        self._array, self._device, self._alias = source._array, source._device, source._alias
        self._value, self._recorders = source._value, source._recorders
        self._requires_grad, self._node, self._grad = False, None, None
        identity = self._identity()
        identity.tensor, identity.site = weakref.ref(self), capture_site()
        self.requires_grad_(requires_grad)

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def new_parameter(*shape: int, device: DeviceLike | None, dtype: DType | None) -> Parameter:
    """A parameter of zeros for a layer to initialise."""
    parameter = Parameter(zeros(shape, device=device, dtype=dtype))
    parameter._alias = None  # nobody shares its values, and ops are quicker for knowing that
    return parameter
