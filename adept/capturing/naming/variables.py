"""Which variables hold which tensors and modules."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any

from adept.graph.sites import user_frame
from adept.graph.values import Identity, Value
from adept.records.scopes import Place
from adept.tensors.core import TensorCore

Variables = dict[Value | Identity | Place, str]

_LONGEST_LIST = 1000


def live_variables(namespace: Mapping[str, Any] | None = None) -> Variables:
    """The tensors and modules that variables hold now: in `namespace`, or in adept's caller."""
    if namespace is None:
        namespace = callers_variables()
    public = [(name, held) for name, held in namespace.items() if not name.startswith("_")]
    items = [
        (f"{name}[{index}]", item)
        for name, held in public
        if type(held) in (list, tuple) and len(held) <= _LONGEST_LIST
        for index, item in enumerate(held)
        if isinstance(item, TensorCore)
    ]
    found: Variables = {}
    for name, held in public + items:
        if issubclass(type(held), TensorCore) and held._value is not None:
            found.setdefault(held._value.identity or held._value, name)
        elif isinstance(place := inspect.getattr_static(held, "_place", None), Place):
            found.setdefault(place, name)
    return found


def callers_variables() -> Mapping[str, Any]:
    return _variables_of(user_frame())


def _variables_of(frame: FrameType | None) -> dict[str, Any]:
    if frame is None:
        return {}
    own = frame.f_locals
    variables = {**frame.f_globals, **own}
    # Before Python 3.13, reading a function's variables leaves a copy of them on its frame, which
    # would keep tensors alive after a `del`. Empty it, unless the user holds it as `locals()`.
    is_copy = type(own) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_copy and sys.getrefcount(own) <= 3:
        for name in own.keys() & {
            *frame.f_code.co_varnames,
            *frame.f_code.co_cellvars,
            *frame.f_code.co_freevars,
        }:
            del own[name]
    return variables
