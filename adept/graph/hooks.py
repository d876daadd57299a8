"""Users' functions that watch or change a tensor's gradient during backward."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.backend.foreign import type_name

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

Hook: TypeAlias = Callable[["Tensor"], "Tensor | None"]


class RemovableHandle:
    """Returned when a hook is registered. `remove()` takes the hook off again."""

    def __init__(self, table: dict[Any, Any], hook: Callable[..., Any]) -> None:
        self._table, self._key = table, object()
        table[self._key] = hook

    def remove(self) -> None:
        self._table.pop(self._key, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class GradientHooks:
    """The hooks on one tensor, and whether it asked to retain its gradient."""

    __slots__ = ("after_op", "functions", "retainer")

    def __init__(self) -> None:
        self.functions: dict[object, Hook] = {}
        # Each gets the gradient, and a list of what the tensor's op sends on, which it may edit.
        self.after_op: list[Callable[[Tensor, list[Tensor | None]], None]] = []
        self.retainer: weakref.ref[Tensor] | None = None


def hook_name(hook: object) -> str:
    return getattr(hook, "__name__", type(hook).__name__)


def check_replacement(hook: object, before: Tensor, after: Any) -> Tensor:
    """A hook may change a gradient's values, and nothing else about it."""
    if not hasattr(after, "_array"):
        raise TypeError(
            f"The hook {hook_name(hook)} must return a tensor or None, not {type_name(after)}."
        )
    for quality in ("shape", "dtype", "device"):
        if getattr(after, quality) != getattr(before, quality):
            raise RuntimeError(
                f"The hook {hook_name(hook)} changed the gradient's {quality} "
                f"from {getattr(before, quality)} to {getattr(after, quality)}."
            )
    checked: Tensor = after
    return checked
