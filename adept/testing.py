"""Comparing results in tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from adept.backend.base import HostArray
from adept.backend.dtypes import is_floating
from adept.backend.foreign import type_name
from adept.compat.missing import explain_missing_names as _explain_missing_names
from adept.graph.state import unobserved
from adept.tensors.tensor import Tensor

__all__ = ["assert_close"]

_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
}
_NUMBERS = (int, float, np.number, np.bool_)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` throughout.

    It takes tensors, arrays or numbers, or sequences and mappings of them. The tolerances suit
    the dtype unless both are given. `msg` replaces the message, or is a function that rewrites it.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("Give both rtol and atol, or neither.")
    given = None if rtol is None or atol is None else (rtol, atol)
    for path, ours, theirs in _pairs(actual, expected, ""):
        problem = _other_kind(ours, theirs, check_device, check_dtype)
        problem = problem or _other_values(_array(ours), _array(theirs), given, equal_nan)
        if problem:
            problem += f" This is at {path}." if path else ""
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """The things to compare, each with the subscripts that lead to it."""

    def both(kind: Any) -> bool:
        return isinstance(actual, kind) and isinstance(expected, kind)

    if both(Tensor) or both(np.ndarray) or both(_NUMBERS):
        yield path, actual, expected
    elif both(Mapping):
        if odd := actual.keys() ^ expected.keys():
            raise AssertionError(f"Only one of actual{path} and expected{path} has the keys {odd}.")
        for key in actual:
            yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")
    elif both(Sequence) and not both(str):
        if len(actual) != len(expected):
            raise AssertionError(f"actual{path} has {len(actual)} items, not {len(expected)}.")
        for at, pair in enumerate(zip(actual, expected)):
            yield from _pairs(*pair, f"{path}[{at}]")
    elif not both(type(None)):
        raise TypeError(
            f"assert_close cannot compare {type_name(actual)} with {type_name(expected)}. "
            "Give two tensors, two arrays or two numbers."
        )


def _array(item: Any) -> HostArray:
    with unobserved():
        return np.asarray(item.detach().cpu().numpy() if isinstance(item, Tensor) else item)


def _other_kind(actual: Any, expected: Any, check_device: bool, check_dtype: bool) -> str | None:
    if isinstance(actual, _NUMBERS):
        actual, expected = np.asarray(actual), np.asarray(expected)
    for quality, checked in (("shape", True), ("device", check_device), ("dtype", check_dtype)):
        ours, theirs = getattr(actual, quality, None), getattr(expected, quality, None)
        if checked and ours != theirs:
            return f"The {quality} is {ours}, but {theirs} was expected."
    return None


def _other_values(
    actual: HostArray, expected: HostArray, given: tuple[float, float] | None, equal_nan: bool
) -> str | None:
    usual = [_TOLERANCES.get(array.dtype.name, (0.0, 0.0)) for array in (actual, expected)]
    rtol, atol = given or max(usual)
    ours, theirs = actual.astype("float64"), expected.astype("float64")
    if rtol or atol or is_floating(actual.dtype) or is_floating(expected.dtype):
        wrong = ~np.isclose(ours, theirs, rtol, atol, equal_nan)
    else:  # float64 cannot tell large integers apart
        wrong = actual != expected
    if not wrong.any():
        return None
    with np.errstate(all="ignore"):
        worst = np.where(wrong, abs(ours - theirs), -1).argmax()
    index = tuple(map(int, np.unravel_index(worst, actual.shape)))
    return (
        f"{wrong.sum()} of {wrong.size} elements are not close (rtol={rtol}, atol={atol}). The "
        f"furthest, at {index}, is {actual[index]} where {expected[index]} was expected."
    )


_explain_missing_names(__name__)
