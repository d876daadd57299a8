"""What readers may know about an op."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

LOSS_SCALE = "loss scale"  # the name that a GradScaler's factor is given


class Role(enum.StrEnum):
    """What an op is, whatever its name. The values are part of the file format."""

    VIEW = "view"  # its result shares its input's values
    CAST = "cast"
    TRANSFER = "transfer"
    DETACH = "detach"
    REWRAP = "rewrap"  # copies the numbers to a tensor with no history
    NEW_LEAF = "new leaf"  # `requires_grad_()`
    STAIRCASE = "staircase"  # its slope is 0 wherever it has one
    SAMPLE = "sample"  # a random draw, which sends its parameters a gradient of 0
    LOSS = "loss"  # compares its first two operands, element by element
    TAKES_LOGITS = "takes logits"  # a loss that makes probabilities of its first operand itself
    SOFTMAX = "softmax"  # it takes a softmax of its first operand, if only on the way
    NORMALISATION = "normalisation"  # rescales by a mean or a spread, as a batch norm does
    CUSTOM = "custom"  # the user wrote its backward
    TF32 = "tf32"  # on a GPU, its float32 products may have kept only 10 bits


@dataclass(frozen=True, eq=False, slots=True)
class OpInfo:
    """An op with its static arguments. Calls that are alike share one."""

    name: str  # the same for every spelling, such as "relu"
    inputs: tuple[str, ...] = ()  # the operands' names in the formulas
    outputs: tuple[str, ...] = ("out",)
    caches: int = 0  # how many further results only its derivative uses
    roles: frozenset[Role] = frozenset()
    differentiable: bool = True
    elementwise: bool = False
    arguments: Mapping[str, float | str] = field(default_factory=dict)  # numbers, or else text
    # Per input, a template with names in braces; empty where there is none. For an elementwise op
    # it is the local derivative, and for any other the whole share, in terms of `{grad}`.
    formulas: tuple[str, ...] = ()
    code: str = ""  # the source of a custom backward
    defaults: Mapping[str, str] = field(default_factory=dict)  # of arguments that others leave out

    def is_a(self, *roles: Role) -> bool:
        return not self.roles.isdisjoint(roles)

    def formula(self, position: int) -> str:
        return self.formulas[position] if position < len(self.formulas) else ""
