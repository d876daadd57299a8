"""Switching the building of the gradient graph off and on."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

from adept.graph.state import changed_state, local

Function = TypeVar("Function", bound=Callable[..., Any])


class _GradMode:
    _enabled: bool
    _by_thread: dict[int, list[bool]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        mode = super().__new__(cls)
        mode._by_thread = {}
        # `@no_grad` with no brackets
        return cast("Self", mode(*args, **kwargs)) if args and callable(args[0]) else mode

    def __init__(self) -> None:
        """Defined so that an argument is refused."""

    @property
    def _outer(self) -> list[bool]:
        """The modes to go back to. Several threads may be inside one block object."""
        return self._by_thread.setdefault(threading.get_ident(), [])

    def __enter__(self) -> None:
        self._outer.append(local.state.grad_enabled)
        local.state.grad_enabled = self._enabled

    def __exit__(self, *exception: object) -> None:
        local.state.grad_enabled = self._outer.pop()

    def __call__(self, function: Function) -> Function:
        enabled = self._enabled

        def call(*args: Any, **kwargs: Any) -> Any:
            with changed_state(grad_enabled=enabled):
                return function(*args, **kwargs)

        def iterate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            # The mode must not leak to the caller while the generator is paused.
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with changed_state(grad_enabled=enabled):
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as thrown:
                    resume, sent = generator.throw, thrown

        wrapper = iterate if inspect.isgeneratorfunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


class no_grad(_GradMode):
    """A block or decorator in which results need no gradient and no graph is built."""

    _enabled = False


class enable_grad(_GradMode):
    """A block or decorator that builds the graph again, inside `no_grad`."""

    _enabled = True


class inference_mode(_GradMode):
    """The same as `no_grad`; `inference_mode(False)` is `enable_grad`."""

    _enabled = False

    def __init__(self, mode: bool = True) -> None:
        self._enabled = not mode


class set_grad_enabled(_GradMode):
    """Set the grad mode now. Used as a block, it puts the old mode back at the end."""

    def __init__(self, mode: bool) -> None:
        self._enabled = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self._outer:
            super().__enter__()

    def __call__(self, function: Function) -> Function:
        if self._outer:
            self.__exit__()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether ops on this thread build the gradient graph."""
    return local.state.grad_enabled
