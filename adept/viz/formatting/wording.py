"""How numbers, shapes and counts read. The front end formats nothing itself."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from adept.backend.base import Shape

_LONGEST_PLACE = 200
_LARGEST_EXACT = 2**53 - 1  # integers come here as floats, which round larger ones


@functools.lru_cache(maxsize=256)  # a number shows in several places
def number(value: float, digits: int = 4, *, whole: bool = False) -> str:
    if math.isnan(value):
        return "NaN"
    if whole and _LARGEST_EXACT < abs(value) < math.inf:
        return f"≈{number(value, digits)}"
    if whole and math.isfinite(value):
        return f"{value + 0.0:.0f}".replace("-", "−")
    text = f"{value + 0.0:.{digits}g}"  # adding zero drops the sign of -0.0
    mantissa, _, exponent = text.partition("e")
    if exponent:
        short = 0 <= int(exponent) < 5
        text = f"{value:.0f}" if short else f"{mantissa}e{int(exponent)}"
    return text.replace("-", "−")


def numbers(values: Sequence[float], digits: int, *, whole: bool) -> str:
    """As `number` writes them, with spaces between; in one go, unless one is a special case."""
    text = " ".join([f"%.{digits}g"] * len(values)) % tuple([x + 0.0 for x in values])
    if whole or "e+" in text or "nan" in text:
        return " ".join(number(x, digits, whole=whole) for x in values)
    return text.replace("e-0", "e-").replace("-", "−")


def constant(value: float, digits: int = 4) -> str:
    """A short constant in full, and the sign of a zero, which decides that of an infinite slope."""
    if value == 0 and math.copysign(1, value) < 0:
        return "−0"
    return number(value, max(digits, 6) if float(f"{value:.6g}") == value else digits)


def shape(sizes: Shape) -> str:
    if len(sizes) == 1:
        return f"({sizes[0]},)"  # a bare number would read as a value
    return "×".join(map(str, sizes)) if sizes else "scalar"


def index(position: Iterable[SupportsIndex]) -> str:
    return f"[{', '.join(map(str, position))}]"


def place(path: str) -> str:
    """A scope's path. That of a layer in a bare Sequential would read as a number."""
    if len(path) > _LONGEST_PLACE:
        return f"…{path[-_LONGEST_PLACE:]}"
    return f"layer {path}" if path[:1].isdigit() else path


def size_in_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if count < 1024:
            return f"{number(count, 3)} {unit}"
        count /= 1024
    return f"{number(count, 3)} GiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
