"""Keeping the class of a subclass's instance, such as a named tuple, without storing any code.

A file holds only the class's name. Loading looks for it among the subclasses that the program has
already defined: nothing is imported, and no constructor is called.
"""

from __future__ import annotations

import contextlib
import functools
from collections import namedtuple
from collections.abc import Iterator
from enum import Enum, Flag
from types import MemberDescriptorType
from typing import Any

_stand_ins: set[type] = set()


def describe(cls: type) -> list[Any]:
    """The module, the name, and a named tuple's fields."""
    fields = getattr(cls, "_fields", None) if issubclass(cls, tuple) else None
    return [cls.__module__, cls.__qualname__, None if fields is None else list(fields)]


def is_plain(cls: type, base: type) -> bool:
    """Whether an instance is only a `base` with attributes, and runs nothing when it is dropped."""
    added = [each for each in cls.__mro__ if each not in base.__mro__]
    members = [member for each in added for member in vars(each).values()]
    return not (
        hasattr(cls, "__del__")
        or any(isinstance(member, MemberDescriptorType) for member in members)  # slots
        or any(getattr(vars(each).get("__new__"), "__self__", None) for each in added)  # compiled
    )


def find(base: type, description: list[Any]) -> type[Any]:
    """The subclass of `base` that was described, or else a stand-in with its name."""
    cls = _defined(base, description)
    if cls is None or issubclass(cls, Enum) or not is_plain(cls, base):
        module, name, fields = description
        return _stand_in(base, module, name, None if fields is None else tuple(fields))
    return cls


def find_member(description: list[Any], name: str | None, value: Any) -> Enum | None:
    """An enum's member, by name. A mixture of flags has only its value to go by."""
    cls: Any = _defined(Enum, description)
    if cls is None:
        return None
    member: Enum | None = cls.__members__.get(name)
    if member is None and issubclass(cls, Flag):
        with contextlib.suppress(ValueError):
            return cls(value)  # type: ignore[no-any-return]
    return member


def _defined(base: type, description: list[Any]) -> type | None:
    # The latest, since running a notebook's cell again defines its classes again.
    found = [cls for cls in _subclasses(base) if cls.__qualname__ == description[1]]
    found = [cls for cls in found if cls not in _stand_ins and describe(cls) == description]
    return found[-1] if found else None


def _subclasses(base: type) -> Iterator[type]:
    children: list[type] = type.__subclasses__(base)
    for cls in children:
        yield cls
        yield from _subclasses(cls)


@functools.cache
def _stand_in(base: type, module: str, name: str, fields: tuple[str, ...] | None) -> type:
    parent = base if fields is None else namedtuple("Fields", fields, rename=True)
    cls = type(name.rpartition(".")[2], (parent,), {"__module__": module, "__qualname__": name})
    _stand_ins.add(cls)
    return cls
