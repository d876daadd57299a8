"""Fused code is traced once: a plan lists the calls that it made, to make them again without it.

A plan serves only arguments of the same `signature`, which holds every shape and every number. So
whatever the code worked out from those, and whichever branches it took, it would do so again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from types import EllipsisType, FunctionType, MethodType, NoneType
from typing import Any, NamedTuple

import numpy as np

from adept.backend.devices import Device
from adept.backend.dtypes import DType

_AS_THEY_ARE = {NoneType, EllipsisType, int, str, Device, DType}


class NoSignature(Exception):
    """Something may act differently the next time, with nothing to show for it."""


def signature(item: Any) -> object:
    """Equal only for things that act alike. `==` will not do: 0.0 equals -0.0, 0 and False."""
    kind = type(item)
    if kind in _AS_THEY_ARE:
        return item
    if kind is float or kind is bool or isinstance(item, np.dtype):
        return kind, item.hex() if kind is float else item
    if kind is tuple or kind is list:
        return kind, *map(signature, item)
    if kind is MethodType:
        return kind, signature(item.__func__), signature(item.__self__)
    if kind is FunctionType or isinstance(item, type):
        # A closure, or a user's code, may read variables that change.
        if item.__module__.startswith("adept.") and not getattr(item, "__closure__", None):
            return item
    elif kind is functools.partial and not item.keywords:
        return kind, signature(item.func), signature(item.args)
    elif kind is slice:
        return kind, signature((item.start, item.stop, item.step))
    elif hasattr(kind, "fixed_parts"):
        return signature(kind), *map(signature, item.fixed_parts())
    raise NoSignature


class Slot(int):
    """An array's place among a plan's arguments, which are followed by the results of its calls."""


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]  # with a Slot for each array
    layout: list[Any]  # of its results
    last_to_need: list[Slot]


def _layout(results: Sequence[Any]) -> list[Any]:
    return [None if each is None else (each.shape, each.dtype) for each in results]


def _filled(items: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    filled = []
    for item in items:
        kind = type(item)
        if kind is Slot:
            item = arrays[item]
        elif kind is tuple or kind is list:
            item = kind(_filled(item, arrays))
        filled.append(item)
    return filled


def _slots(item: Any) -> list[Slot]:
    if type(item) in (tuple, list):
        return [slot for each in item for slot in _slots(each)]
    return [item] if type(item) is Slot else []


class Plan:
    """It holds no arrays."""

    def __init__(self, arguments: int) -> None:
        self._calls: list[_Call] = []
        self._slots = arguments
        self._result: Any = None

    def add(
        self, function: Callable[..., Any], arguments: Sequence[Any], results: Sequence[Any]
    ) -> list[Slot]:
        """Note a call that gave these arrays, and return their slots."""
        self._calls.append(_Call(function, arguments, _layout(results), []))
        self._slots += len(results)
        return [Slot(at) for at in range(self._slots - len(results), self._slots)]

    def finish(self, result: Any) -> None:
        """Note what the code returned, and so when each other array can be freed."""
        self._result, needed = result, set(_slots(result))
        for call in reversed(self._calls):
            call.last_to_need.extend(set(_slots(call.arguments)) - needed)
            needed.update(call.last_to_need)

    def replay(self, arguments: Sequence[Any]) -> Any:
        """The code's result. None if a call turns out otherwise, as one that selects may."""
        arrays = list(arguments)
        for function, template, layout, last_to_need in self._calls:
            found = function(*_filled(template, arrays))
            found = found if type(found) is tuple else (found,)
            if _layout(found) != layout:
                return None
            arrays += found
            for slot in last_to_need:
                arrays[slot] = None
        return _filled([self._result], arrays)[0]
