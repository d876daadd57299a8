"""An op's annotated fields, and the `__init__` that takes them, as a dataclass would have.

Each is made on first use. A program uses few of the ops, and `import adept` would pay for all.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any


def fields_of(kind: type) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(_twin(kind))


def first_init(kind: Any) -> Callable[..., None]:
    """It puts the real `__init__` in its own place."""

    def __init__(self: Any, /, *args: Any, **kwargs: Any) -> None:
        kind.__init__ = _twin(kind).__init__
        kind.__init__(self, *args, **kwargs)

    return __init__


@functools.cache
def _twin(kind: type) -> Any:
    """A dataclass with the same fields."""
    fields: dict[str, Any] = {}
    for each in reversed(kind.__mro__):
        for name, annotation in vars(each).get("__annotations__", {}).items():
            default = [getattr(each, name)] if hasattr(each, name) else []
            fields[name] = None if "ClassVar" in str(annotation) else (name, annotation, *default)
    return dataclasses.make_dataclass(
        kind.__name__, filter(None, fields.values()), eq=False, repr=False, match_args=False
    )
