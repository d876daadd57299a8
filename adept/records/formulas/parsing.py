"""From an op's template to a tree. A template may come from a file, so it is never run."""

from __future__ import annotations

import ast
import functools
import keyword
import re
import warnings

from adept.records.formulas.tree import Apply, Field, Number, Symbol, Text, Tree, apply

_DEEPEST = 30
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.Pow: "**",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip


@functools.lru_cache(maxsize=1024)
def parse(template: str) -> Tree:
    """What is no formula is taken as words, around its fields."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _tree(ast.parse(template.replace("ᵀ", ".T"), mode="eval").body, 0)
    except (SyntaxError, ValueError, KeyError, OverflowError, RecursionError, MemoryError):
        pieces = enumerate(re.split(r"\{(\w+)\}", template))
        return Apply("words", tuple(Field(x) if at % 2 else Text(x) for at, x in pieces if x))


def unparse(tree: Tree) -> str:
    """A template that gives this tree. Its tensors must be fields."""
    match tree:
        case Number(value):
            return f"({value!r})"
        case Text(text):
            return repr(text)
        case Field(key):
            return f"{{{key}}}"
        case Symbol(name):
            return name if name.isidentifier() and not keyword.iskeyword(name) else repr(name)
        case Apply("if", (condition, a, b)):
            return f"({unparse(a)} if {unparse(condition)} else {unparse(b)})"
        case Apply("=", (name, meaning)):
            return f"{unparse(name)}={unparse(meaning)}"
        case Apply(function, (a, b)) if function in ("⊙", *_OPERATORS.values()):
            return f"({unparse(a)} {function.replace('⊙', '*')} {unparse(b)})"
    assert isinstance(tree, Apply)
    return f"{tree.function}({', '.join(map(unparse, tree.operands))})"


def _tree(node: ast.expr, depth: int) -> Tree:
    def inner(child: ast.expr) -> Tree:
        if depth == _DEEPEST:
            raise ValueError("it is nested too deeply")
        return _tree(child, depth + 1)

    match node:
        case ast.Constant(str(text)):
            return Text(text)
        case ast.Constant(int(number) | float(number)):
            return Number(float(number))
        case ast.Set([ast.Name(key) | ast.Constant(int(key))]):
            return Field(key)
        case ast.Name(name):
            return Symbol(name)
        case ast.UnaryOp(ast.USub(), operand):
            return apply("neg", inner(operand))
        case ast.BinOp(left, operator, right):
            return apply(_OPERATORS[type(operator)], inner(left), inner(right))
        case ast.BoolOp(connective, [left, right]):
            return apply(_OPERATORS[type(connective)], inner(left), inner(right))
        case ast.Compare(left, [comparison], [right]):
            return apply(_OPERATORS[type(comparison)], inner(left), inner(right))
        case ast.Compare(left, [first, second], [ast.Set() as middle, right]):
            low = apply(_OPERATORS[type(first)], inner(left), inner(middle))
            return apply("and", low, apply(_OPERATORS[type(second)], inner(middle), inner(right)))
        case ast.IfExp(condition, chosen, otherwise):
            return apply("if", inner(condition), inner(chosen), inner(otherwise))
        case ast.Attribute(matrix, "T"):
            return apply("T", inner(matrix))
        case ast.Tuple(axes):
            return apply("axes", *map(inner, axes))
        case ast.Subscript(whole, index):
            return apply("part", inner(whole), inner(index))
        case ast.Call(ast.Name("let"), [body], definitions):
            named = (apply("=", Symbol(each.arg or ""), inner(each.value)) for each in definitions)
            return apply("let", inner(body), *named)
        case ast.Call(ast.Name(function), operands, []):
            return apply(function, *map(inner, operands))
    raise ValueError("it is no formula")
