"""Attributes that tensors lack, and that say why. A `__getattr__` would slow every read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Absent(NamedTuple):
    """It has no `__set__`, so a tensor or a subclass can still be given the name."""

    name: str
    advice: Callable[[type, str], str]

    def __get__(self, tensor: object, cls: type) -> Any:
        for member in _others(cls, self.name):
            return member.__get__(tensor, cls) if hasattr(type(member), "__get__") else member
        whose = f"type object {cls.__name__!r}" if tensor is None else f"{cls.__name__!r} object"
        raise AttributeError(f"{whose} has no attribute {self.name!r}{self.advice(cls, self.name)}")


def _others(cls: type, name: str) -> list[Any]:
    """What else has that name, as in a mixin that comes after Tensor."""
    members = [vars(base)[name] for base in cls.__mro__ if name in vars(base)]
    return [member for member in members if not isinstance(member, Absent)]


class HidesAbsent(type):
    """`help` and tab completion list a class's names as well as an instance's."""

    def __dir__(cls) -> list[str]:
        return [name for name in super().__dir__() if _others(cls, name)]
