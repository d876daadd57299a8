"""Deciding in what form nodes keep their saved arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from adept.graph.values import NOT_KEPT, Held

if TYPE_CHECKING:
    from adept.graph.node import Call
    from adept.tensors.tensor import Tensor

Result = TypeVar("Result")


class Packer:
    """While it is `local.state.pack`, nodes save what it returns instead of their arrays."""

    def pack(self, held: Held, tensor: Tensor) -> Held:
        """What to keep in place of `held`, which has the values of `tensor`."""
        return held

    def pack_call(
        self, call: Call, held: Sequence[Held], operands: Sequence[Any], saved: Collection[int]
    ) -> list[Held]:
        """`held` with the `saved` positions packed. The rest goes, or traces would keep it."""
        packed = []
        for at, (array, operand) in enumerate(zip(held, operands)):
            if hasattr(operand, "_array"):
                array = self.pack(array, operand) if at in saved else NOT_KEPT
            packed.append(array)
        return packed


def is_parameter(tensor: Tensor) -> bool:
    """Whether this is a weight or buffer, or a view of one: memory that stays in use anyway."""
    if tensor._alias is not None and tensor._alias.base is not None:
        tensor = tensor._alias.base
    identity = None if tensor._value is None else tensor._value.identity
    in_module = identity is not None and identity.place is not None
    return tensor._node is None and (tensor._requires_grad or in_module)


# Each frees some device memory if it can, and says whether it did.
memory_reserves: list[Callable[[], bool]] = []


def make_room() -> bool:
    """Whether an allocation that failed is worth trying again."""
    return any(reserve() for reserve in memory_reserves)


def with_room(allocate: Callable[..., Result], *args: Any) -> Result:
    """`allocate(*args)`, tried again for as long as room can be made."""
    while True:
        try:
            return allocate(*args)
        except MemoryError:
            if not make_room():
                raise
