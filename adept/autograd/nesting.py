"""Tensors inside lists, tuples and other containers."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any


class Slot:
    """Where a tensor was among the arguments or the results."""

    def __init__(self, position: int) -> None:
        self.position = position


def map_nested(kind: type, change: Callable[[Any], Any], item: Any, dicts: bool = False) -> Any:
    """`item` with each `kind` in it changed. A container without any is returned itself."""
    if isinstance(item, kind):
        return change(item)
    if dicts and type(item) is dict and leaves(kind, item, dicts):
        return {key: map_nested(kind, change, each, dicts) for key, each in item.items()}
    if isinstance(item, list | tuple) and leaves(kind, item, dicts):
        changed = [map_nested(kind, change, each, dicts) for each in item]
        return getattr(type(item), "_make", type(item))(changed)  # a named tuple has `_make`
    return item


def leaves(kind: type, item: Any, dicts: bool = False) -> list[Any]:
    """Each `kind` in `item`, in the order in which `map_nested` meets them."""
    if isinstance(item, kind):
        return [item]
    if dicts and type(item) is dict:
        item = list(item.values())
    if isinstance(item, list | tuple):
        return [leaf for each in item for leaf in leaves(kind, each, dicts)]
    return []


def reachable_from(
    root: Any, *, attributes: bool = False, code: bool = False, most: int | None = None
) -> Iterator[Any]:
    """`root` and all that its containers and closures hold, each once, nearest first.

    With `code`, that takes in classes' methods and the globals that functions name.
    """
    seen, queue = {id(root)}, [root]
    for item in queue:
        yield item
        parts = itertools.chain(_parts(item, attributes), _named_by(item) if code else ())
        for part in itertools.islice(parts, None if most is None else most - len(queue)):
            if id(part) not in seen:
                seen.add(id(part))
                queue.append(part)


def _named_by(item: Any) -> list[Any]:
    if isinstance(item, FunctionType):
        return [item.__globals__.get(name) for name in item.__code__.co_names]
    if isinstance(item, staticmethod):
        return [item.__func__]
    if isinstance(item, weakref.ref):
        return [item()]
    if isinstance(item, BuiltinMethodType):
        return [item.__self__]
    kind = item if isinstance(item, type) else type(item)
    if kind.__module__.partition(".")[0] in ("builtins", "adept", "numpy"):
        return []
    return list(vars(kind).values()) if kind is item else [kind]


def _parts(item: Any, attributes: bool) -> Iterable[Any]:
    if isinstance(item, dict):
        return item.values()
    if isinstance(item, list | tuple | set | frozenset):
        return item
    if isinstance(item, functools.partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, FunctionType):
        parts: list[Any] = [item.__defaults__, item.__kwdefaults__]
        for cell in item.__closure__ or ():
            try:
                parts.append(cell.cell_contents)
            except ValueError:  # a variable that has not been assigned yet
                continue
        return parts
    is_own_object = type(item).__module__ != "builtins" and not isinstance(item, type)
    if attributes and is_own_object and not hasattr(item, "shape"):
        return list(getattr(item, "__dict__", {}).values())
    return []
