"""How a call may be written: on tensors only, but with NumPy's `axis` and `keepdims` too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from adept.tensors.arguments import need_tensors

Function = TypeVar("Function", bound=Callable[..., Any])


def numpy_spelling(function: Function) -> Function:
    """Let `function` take `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if args:
            need_tensors(function.__name__, args[0])
        if not kwargs:
            return function(*args)
        for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")):
            if theirs in kwargs:
                if ours in kwargs:
                    raise TypeError(f"{function.__name__} takes {ours}= or {theirs}=, not both.")
                kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return cast(Function, accepting)
