"""The loops of the program that a pass came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

Turn: TypeAlias = "tuple[Loop, int]"  # counted from 1


@dataclass(eq=False, slots=True)
class Loop:
    """One run of a `for`, a `while` or a comprehension, from its first turn to its last."""

    within: Turn | None  # of the next loop around it, in any function
    header: str  # such as "for t in range(50)"; empty if the user has no source of it
    line: int
    turns: int = 1  # so far as known, counting those with no op in the pass
    is_guess: bool = False  # whether turns may have gone unnoticed, or belong to another loop

    @property
    def parent(self) -> Loop | None:
        return self.within and self.within[0]
