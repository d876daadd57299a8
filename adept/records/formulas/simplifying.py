"""Tidying a formula once its constants are known, so that `2 * x**(2 - 1)` reads `2 * x`."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from adept.records.formulas.tree import (
    ABSENT,
    COMPARISONS,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Apply,
    Number,
    Symbol,
    Tree,
    apply,
    nodes,
    rewritten,
)

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_TESTS = dict(
    zip(COMPARISONS, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne))
)


def simplified(tree: Tree) -> Tree:
    return rewritten(tree, _node)


def _node(tree: Tree) -> Tree:
    if not isinstance(tree, Apply):
        return tree
    for rule in (_without_absent, _with_numbers, _without_neutral, _decided):
        if (simpler := rule(tree)) is not None:
            return simpler
    if tree.function == "let" and tree.operands:
        return _with_needed_definitions(tree.operands[0], tree.operands[1:])
    return tree


def _without_absent(tree: Apply) -> Tree | None:
    """An operand that was left out takes with it the factor or the condition that it is in."""
    if ABSENT not in tree.operands:
        return None
    match tree.function, [each for each in tree.operands if each != ABSENT]:
        case "*" | "and" | "or", [other]:
            return other
        case function, rest if function not in ("aligned", "and", "or", *COMPARISONS):
            return apply(function, *rest)
    return ABSENT


def _with_numbers(tree: Apply) -> Tree | None:
    match tree.function, tree.operands:
        case "neg", (Number(a, digits),):
            return Number(-a, digits)
        case "**", (Number(-1), Number(b)) if b % 1 == 0:
            return Number(-1 if b % 2 else 1)
        case function, (Number(a), Number(b)) if function in _TESTS:
            return TRUE if _TESTS[function](a, b) else FALSE
        case function, (Number(a), Number(b)) if function in _ARITHMETIC:
            result = _ARITHMETIC[function](float(a), float(b))
            is_short = math.isclose(float(f"{result:.4g}"), result, rel_tol=1e-12)
            return Number(result) if is_short else None  # 1 - 1e-6 must not read as 1
    return None


def _without_neutral(tree: Apply) -> Tree | None:
    match tree.function, tree.operands:
        case ("*" | "@" | "/", (Number(0), _)) | ("*" | "@", (_, Number(0))):
            return ZERO
        case ("T" | "diag", (Number(0),)) | ("zero_where", (Number(0), _)):
            return ZERO
        case "**", (_, Number(0)):
            return ONE
        case ("*" | "/" | "**", (a, Number(1))) | ("*", (Number(1), a)):
            return a
        case ("+" | "-", (a, Number(0))) | ("+", (Number(0), a)):
            return a
        case ("*", (Number(-1), a)) | ("-", (Number(0), a)):
            return _node(apply("neg", a))
        case "neg", (Apply("neg", (a,)),):
            return a
        case "sum" | "aligned", (a, Apply("axes", ())):
            return a
        case "aligned", (Number() | Symbol("true" | "false", None) as a, _):
            return a
    return None


def _decided(tree: Apply) -> Tree | None:
    """Without a condition that is known to hold, or not to."""
    match tree.function, tree.operands:
        case "and" | "or", (a, b) if TRUE in (a, b) or FALSE in (a, b):
            neutral, absorbing = (TRUE, FALSE) if tree.function == "and" else (FALSE, TRUE)
            return absorbing if absorbing in (a, b) else b if a == neutral else a
        case "if", (condition, a, b) if condition in (TRUE, FALSE):
            return a if condition == TRUE else b
        case "zero_where", (a, condition) if condition in (TRUE, FALSE):
            return ZERO if condition == TRUE else a
        case "count", (condition, size) if condition == TRUE:
            return size
    return None


def _with_needed_definitions(body: Tree, definitions: Sequence[Tree]) -> Tree:
    """Without those that nothing uses, or that only give another name to a tensor or to 0."""
    named: dict[str, Tree] = {}
    for definition in definitions:
        match definition:
            case Apply("=", (Symbol(name), meaning)):
                named[name] = meaning
    plain: dict[Tree, Tree] = {
        Symbol(name): meaning for name, meaning in named.items() if _is_plain(meaning)
    }

    def inlined(tree: Tree) -> Tree:
        return rewritten(tree, lambda node: _node(plain.get(node, node))) if plain else tree

    body = inlined(body)
    used: dict[str, Tree] = {}
    queue = [body]
    for tree in queue:
        for node in nodes(tree):
            match node:
                case Symbol(name, None) | Apply(name, _) if name in named and name not in used:
                    used[name] = inlined(named[name])
                    queue.append(used[name])
    kept = [apply("=", Symbol(name), used[name]) for name in named if name in used]
    return apply("let", body, *kept) if kept else body


def _is_plain(tree: Tree) -> bool:
    return tree == ZERO or not isinstance(tree, Apply | Number)
