"""Fitting a name, which may be a whole expression, into a formula or a card."""

from __future__ import annotations

import ast
import copy
import re
import warnings


def outside_brackets(text: str) -> str:
    previous = None
    while text != previous:
        previous, text = text, re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", text)
    return text


def grouped(text: str) -> str:
    """`text`, in brackets if it would not read as one thing inside a formula."""
    has_operator = re.search(r"[ +*/@%<>=&|]|(?<!\de)[-−]", outside_brackets(text))
    return f"({text})" if has_operator else text


def shorten(name: str, width: int) -> str:
    """`name` in at most `width` characters. An expression loses its innermost parts first."""
    if len(name) > width:
        name = re.sub(r"(?<![\w.])self\.", "", name)
    if len(name) <= width:
        return name
    try:
        with warnings.catch_warnings(action="ignore"):  # it may be no code at all
            tree = ast.parse(name, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        tree = None
    if isinstance(tree, ast.BinOp | ast.Call | ast.UnaryOp | ast.Subscript | ast.Compare):
        for depth in range(3, 0, -1):
            text = ast.unparse(_pruned(tree, depth))
            if len(text) <= width:
                return text
    tail = (width - 1) * 2 // 3  # the end of a dotted path says most
    return f"{name[: width - 1 - tail]}…{name[len(name) - tail :]}"


def _pruned(node: ast.expr, depth: int) -> ast.expr:
    if isinstance(node, ast.Name | ast.Constant):
        return node
    if depth == 0:
        return ast.Name("…")
    pruned = copy.copy(node)
    if isinstance(pruned, ast.Call):
        arguments = [_pruned(argument, depth - 1) for argument in pruned.args]
        elided = pruned.keywords or any(getattr(a, "id", "") == "…" for a in arguments)
        pruned.args, pruned.keywords = [ast.Name("…")] if elided else arguments, []
        pruned.func = _pruned(pruned.func, depth)
        return pruned
    for name, child in ast.iter_fields(pruned):
        if isinstance(child, ast.expr):
            setattr(pruned, name, _pruned(child, depth - 1))
    return pruned
