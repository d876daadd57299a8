"""The nodes of a formula."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from adept.records.tables import Value


@dataclass(frozen=True, slots=True)
class Number:
    value: float
    digits: int = field(default=4, compare=False)  # how many to write


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Field:
    """What a template has in braces: an operand's name or position, or an argument's name."""

    key: str | int


@dataclass(frozen=True, slots=True)
class Symbol:
    """A tensor; or with no `value`, a constant such as `pi` or a name that `let` defines."""

    name: str
    value: Value | None = None


@dataclass(frozen=True, slots=True)
class Gradient:
    root: Symbol
    of: Symbol


@dataclass(frozen=True, slots=True)
class Apply:
    """An operator, as Python spells it, or a named function. These have a form of their own:

    neg(a)  T(a)  if(condition, a, b)  axes(0, 2)  sum(a, axes)  part(a, index)
    let(body, =(name, definition), ...)  words(text or formula, ...)
    call(name, operand, ...), which is written as a plain call whatever the name
    slope(a, b), which is ∂a/∂b; dot(a, t), which is ∂a/∂t, written ȧ if `a` is one letter
    aligned(a, axes), which gives `a` those axes so that it broadcasts, and is written as `a`
    """

    function: str
    operands: tuple[Tree, ...]


Tree: TypeAlias = Number | Text | Field | Symbol | Gradient | Apply

ZERO, ONE = Number(0), Number(1)
TRUE, FALSE = Symbol("true"), Symbol("false")
ABSENT = Symbol("None")  # an optional operand that was left out
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def apply(function: str, *operands: Tree) -> Apply:
    return Apply(function, operands)


def nodes(tree: Tree) -> Iterator[Tree]:
    stack = [tree]
    while stack:
        yield (tree := stack.pop())
        if isinstance(tree, Apply):
            stack += tree.operands[::-1]


def rewritten(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """With `change` applied to each node, from the leaves up."""
    if isinstance(tree, Apply):
        operands = [rewritten(each, change) for each in tree.operands]
        if not all(map(operator.is_, operands, tree.operands)):
            tree = Apply(tree.function, tuple(operands))
    return change(tree)


def with_digits(tree: Tree, digits: int) -> Tree:
    return rewritten(tree, lambda x: Number(x.value, digits) if isinstance(x, Number) else x)


def with_body(tree: Tree, change: Callable[[Tree], Tree]) -> Tree:
    """With `change` applied to what comes before any definitions."""
    match tree:
        case Apply("let", (body, *definitions)):
            return apply("let", change(body), *definitions)
    return change(tree)
