"""What it means for the loops of a function that one op came after another."""

from __future__ import annotations

import dis
from dataclasses import dataclass
from types import CodeType
from typing import NamedTuple, Protocol


@dataclass(eq=False)
class Statement:
    """A loop as it is written."""

    header: str = ""
    line: int = 0
    length: int | None = None  # if the source spells it out, as in `range(5)`
    hides_turns: bool = False  # whether a turn may go by without any op


class Move(NamedTuple):
    """One way to get from an op to the next. Loops are counted from the outermost."""

    kept: int  # so many of the loops around the first op go on
    turns: bool  # whether the innermost of those begins another turn


class Routes(Protocol):
    """The ways through one function, between the instructions that ran ops."""

    def loops(self, offset: int) -> tuple[Statement, ...] | None:
        """Those around an instruction, outermost first; None if it says nothing about turns."""

    def moves(self, start: int, stop: int) -> list[Move]:
        """All that are possible, the shortest first."""


def shared(first: tuple[Statement, ...], second: tuple[Statement, ...]) -> int:
    return sum(a is b for a, b in zip(first, second))


def instruction_at(code: CodeType, offset: int) -> int:
    """A frame may point into the cache that follows its instruction."""
    while dis.opname[code.co_code[offset]] == "CACHE":
        offset -= 2
    return offset


class RoutesWithoutSource:
    """A guess: a loop is what a jump goes back over, and it turns when the position moves back."""

    def __init__(self, code: CodeType) -> None:
        self._code = code
        jumps = [each for each in dis.get_instructions(code) if "BACKWARD" in each.opname]
        self._spans = [
            (range(start, jump.offset + 1), Statement(hides_turns=True))
            for start, jump in sorted({jump.argval: jump for jump in jumps}.items())
        ]

    def loops(self, offset: int) -> tuple[Statement, ...]:
        return tuple(statement for span, statement in self._spans if offset in span)

    def moves(self, start: int, stop: int) -> list[Move]:
        kept = shared(self.loops(start), self.loops(stop))
        goes_back = instruction_at(self._code, stop) <= instruction_at(self._code, start)
        return [Move(kept, goes_back and kept > 0)]
