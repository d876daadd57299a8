"""Calling a module that has hooks on it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.nn.modules.backward_hooks import BackwardWatch
from adept.nn.modules.last_op_hooks import hook_last_op

if TYPE_CHECKING:
    from adept.nn.modules.module import Module


class ModuleHook(NamedTuple):
    when: str  # "before" or "after" forward; "before_backward", "after_backward", "after_last_op"
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    hooks = list(module._module_hooks.values())
    waiting = [hook for hook in hooks if hook.when == "after"]
    output = None

    def call_after(hook: ModuleHook) -> Any:
        return hook.function(module, args, *([kwargs] if hook.with_kwargs else []), output)

    try:
        for hook in hooks:
            if hook.when == "before" and hook.with_kwargs:
                args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
            elif hook.when == "before":
                replaced = hook.function(module, args)
                args = args if replaced is None else as_tuple(replaced)
        watch = None
        if any(hook.when.endswith("backward") for hook in hooks):
            watch = BackwardWatch(module, hooks)
            args = watch.mark_inputs(args)
        output = module.forward(*args, **kwargs)
        while waiting:
            replaced = call_after(waiting.pop(0))
            output = output if replaced is None else replaced
    except Exception:
        for hook in waiting:
            if hook.always_call:
                with contextlib.suppress(Exception):  # the first error is the one to report
                    call_after(hook)
        raise
    output = output if watch is None else watch.mark_outputs(output)
    for hook in hooks:
        if hook.when == "after_last_op":
            hook_last_op(module, hook.function, output)
    return output
