"""What a call computed, as a formula in the names of its operands."""

from __future__ import annotations

import math
from collections.abc import Callable

from adept.records.formulas.text import PlainText
from adept.records.formulas.tree import Apply, Number, Symbol, Text, Tree, apply, nodes, with_digits
from adept.records.ops import Role
from adept.records.phrases import shorten
from adept.records.tables import Call, Value
from adept.viz.formatting import wording
from adept.viz.model.lines.line_op import LineOp
from adept.viz.model.spelling import keywords, subscript

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "matmul": "@",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_MOST_OPERANDS = 5
_NAME_WIDTH = 14
_MOST_NODES = 32

as_text = PlainText(wording.constant).write


def expression(name_of: Callable[[Value], str], call: Call, value: Value, digits: int = 4) -> Tree:
    """Such as `W @ h` or `clamp(x, 0, 1)`. `value` is the result that is meant."""

    def symbol(operand: Value) -> Tree:
        return Symbol(shorten(name_of(operand), _NAME_WIDTH), operand)

    if isinstance(call.op, LineOp) and (trees := written_out(call.op, symbol)) and value in trees:
        return with_digits(trees[value], digits)
    return with_digits(_applied(symbol, call, value), digits)


def written_out(op: LineOp, symbol: Callable[[Value], Tree]) -> dict[Value, Tree] | None:
    """The expression of each result of a line's calls; None if they would be too long."""
    trees: dict[Value, Tree] = {}
    for call in op.calls:
        for value in call.results:
            trees[value] = _applied(lambda x: trees[x] if x in trees else symbol(x), call, value)
            if sum(1 for _ in nodes(trees[value])) > _MOST_NODES:
                return None
    return trees


def _applied(symbol: Callable[[Value], Tree], call: Call, value: Value) -> Tree:
    operands = [_operand(symbol, each) for each in call.inputs[:_MOST_OPERANDS]]
    operands += [Symbol("…")] * (len(call.inputs) > _MOST_OPERANDS)
    if isinstance(call.op, LineOp):
        whole: Tree = apply("call", Symbol(call.op.label), *operands)
    else:
        whole = (
            _with_brackets(symbol, call)
            or _with_signs(call, operands)
            or _as_function(call, operands)
        )
    if len(call.results) > 1 and value in call.results:
        return apply("part", whole, Number(call.results.index(value)))
    return whole


def _operand(symbol: Callable[[Value], Tree], operand: object) -> Tree:
    if isinstance(operand, Value):
        return symbol(operand)
    return Number(operand + 0) if isinstance(operand, int | float) else Symbol(str(operand))


def _with_signs(call: Call, operands: list[Tree]) -> Tree | None:
    """With the signs of arithmetic, if there are any for it."""
    shapes, arguments = [each.shape for each in call.tensors()], call.op.arguments
    match call.op.name, operands:
        case "mul", [a, b] if len(shapes) == 2 and all(math.prod(each) > 1 for each in shapes):
            return apply("⊙", a, b)
        case name, [a, b] if name in _OPERATORS:
            return apply(_OPERATORS[name], a, b)
        case "neg" | "sqrt" | "abs" as name, [a]:
            return apply(name, a)
        case "square", [a]:
            return apply("**", a, Number(2))
        case "reciprocal", [a]:
            return apply("/", Number(1), a)
        case "transpose", [a] if len(shapes[0]) == 2 and len(set(arguments.values())) == 2:
            return apply("T", a)
        case "linear", [x, weight, bias] if len(shapes[1]) == 2:
            product = apply("@", x, apply("T", weight))
            return product if call.inputs[2] is None else apply("+", product, bias)
    return None


def _with_brackets(symbol: Callable[[Value], Tree], call: Call) -> Tree | None:
    """`x[1:]`, or `x with [1:] = y`, if it reads or writes a part."""
    op = call.op
    is_part = "key" in op.arguments or ("region" in op.arguments and op.name != "index_select")
    if not is_part or op.is_a(Role.CUSTOM):
        return None
    whole, *rest = (_operand(symbol, each) for each in call.inputs)
    if op.name != "write":
        return apply("part", whole, subscript(call, rest))
    value, *indices = rest
    if op.arguments["path"] != "()":
        return apply("words", whole, Text(" with "), value, Text(" written through a view"))
    place = subscript(call, indices)
    parts = place.operands if isinstance(place, Apply) and place.function == "words" else (place,)
    return apply("words", whole, Text(" with ["), *parts, Text("] = "), value)


def _as_function(call: Call, operands: list[Tree]) -> Tree:
    while operands and call.inputs[len(operands) - 1] is None:
        operands = operands[:-1]
    name = "einsum" if call.op.name == "tensordot" else call.op.name  # it keeps only an equation
    return apply("call", Symbol(name), *operands, *map(Text, keywords(call)))
