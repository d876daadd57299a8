"""The cells of a file's tables. Each reader returns what was asked for, or raises Damage."""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from adept.backend.base import Shape

Json: TypeAlias = Any
Row = TypeVar("Row")

MOST_ELEMENTS = 1 << 48
_MOST_DIMENSIONS = 64
LONGEST_TEXT = 10_000  # the viewer's patterns are slow on far longer ones


class Damage(Exception):
    """What a file says cannot be true of any pass."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Damage(otherwise)


def unexpected(cell: Json, wanted: str) -> Damage:
    return Damage(f"{reprlib.repr(cell)} is not {wanted}")


def plain_cell(item: float | str | None) -> Json:
    """JSON has no inf or NaN."""
    return {"float": str(item)} if isinstance(item, float) and not math.isfinite(item) else item


def plain(cell: Json) -> Any:
    """A number, a truth value, a text or None."""
    if cell is None or type(cell) is bool:
        return cell
    return text(cell) if type(cell) is str else number(cell)


def number(cell: Json) -> float:
    if type(cell) is float or (type(cell) is int and abs(cell) <= sys.float_info.max):
        return cell
    if type(cell) is dict and cell.get("float") in ("inf", "-inf", "nan"):
        return float(cell["float"])
    raise unexpected(cell, "a number")


def count(cell: Json, most: int = sys.maxsize) -> int:
    if type(cell) is int and 0 <= cell <= most:
        return cell
    raise unexpected(cell, f"a whole number from 0 to {most:,}")


def flag(cell: Json) -> bool:
    if type(cell) is bool:
        return cell
    raise unexpected(cell, "true or false")


def text(cell: Json, longest: int = LONGEST_TEXT) -> str:
    if type(cell) is str:
        return cell if len(cell) <= longest else f"{cell[: longest - 1]}…"
    raise unexpected(cell, "a text")


def optional_text(cell: Json) -> str | None:
    return None if cell is None else text(cell)


def listed(cell: Json) -> list[Json]:
    if type(cell) is list:
        return cell
    raise unexpected(cell, "a list")


def row(cell: Json, length: int) -> list[Json]:
    """Its first `length` cells."""
    if type(cell) is list and len(cell) >= length:
        return cell[:length]
    raise unexpected(cell, f"a row of {length} cells")


def shape(cell: Json) -> Shape:
    if len(listed(cell)) <= _MOST_DIMENSIONS:
        sizes = tuple(map(count, cell))
        if math.prod(filter(None, sizes)) <= MOST_ELEMENTS:
            return sizes
    raise unexpected(cell, "a shape that a tensor can have")


def look_up(table: Sequence[Row], cell: Json) -> Row:
    """A table that is being read has only its earlier rows, so references form no cycle."""
    if type(cell) is int and 0 <= cell < len(table):
        return table[cell]
    raise unexpected(cell, f"a reference to one of {len(table):,} rows")


def optional(table: Sequence[Row], cell: Json) -> Row | None:
    return None if cell is None else look_up(table, cell)
