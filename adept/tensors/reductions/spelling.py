"""NumPy's names for `dim` and `keepdim`, which PyTorch accepts as well."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def numpy_spelling(function: Function) -> Function:
    """Let `function` take `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def accepting(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:
            return function(*args)
        for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")):
            if theirs in kwargs:
                if ours in kwargs:
                    raise TypeError(f"{function.__name__} takes {ours}= or {theirs}=, not both.")
                kwargs[ours] = kwargs.pop(theirs)
        return function(*args, **kwargs)

    return cast(Function, accepting)
