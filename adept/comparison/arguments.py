"""Which arguments of an op differ between two calls of it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adept.records.tables import Call, Value


def is_same_op(ours: Call, theirs: Call) -> bool:
    """With the same arguments, and the same operands but for the tensors."""
    x, y = ours.op, theirs.op
    if (x.name, x.code, len(ours.inputs)) != (y.name, y.code, len(theirs.inputs)):
        return False
    return x.arguments == y.arguments and all(map(_is_same_operand, ours.inputs, theirs.inputs))


def _is_same_operand(x: Any, y: Any) -> bool:
    if type(x) is Value or type(y) is Value:
        return type(x) is type(y) and x.shape == y.shape
    return bool(x == y)


def operand_name(call: Call, position: int) -> str:
    """A formula's letter, such as b, would read as the name of a pass."""
    name = call.op.inputs[position] if position < len(call.op.inputs) else ""
    return name if len(name) > 1 else f"operand {position + 1}"


def arguments_of(call: Call) -> dict[str, Any]:
    """With the operands that are plain numbers."""
    plain = {
        operand_name(call, at): operand
        for at, operand in enumerate(call.inputs)
        if type(operand) is not Value and operand is not None
    }
    return {**plain, **call.op.arguments}


def differing(ours: Call, theirs: Call) -> dict[str, tuple[Any, Any]]:
    """Of those that both name, unless one call simply has more."""
    x, y = arguments_of(ours), arguments_of(theirs)
    if ours.op.arguments.keys() < theirs.op.arguments.keys():
        x = _defaults(theirs) | x
    elif theirs.op.arguments.keys() < ours.op.arguments.keys():
        y = _defaults(ours) | y
    return {name: (x[name], y[name]) for name in y if name in x and not _is_same(x[name], y[name])}


def _defaults(call: Call) -> dict[str, str]:
    return {name: call.op.defaults.get(name, "left out") for name in call.op.arguments}


def differing_numbers(ours: Call | None, theirs: Call) -> bool:
    """Whether a float such as `eps` does. An integer or a text may just be spelt in two ways."""
    if ours is None or has_rounded_number(ours) or has_rounded_number(theirs):
        return False
    pairs = differing(ours, theirs).values()
    return any(type(x) is type(y) is float and abs(x) < 1e4 > abs(y) for x, y in pairs)


def has_rounded_number(call: Call) -> bool:
    """Whether it takes a number that looks like a float32's, as one from `item()` does."""
    numbers = (x for x in arguments_of(call).values() if type(x) is float and abs(x) < 1e30)
    return any(float(np.float32(x)) == x != float(f"{x:.9g}") for x in numbers)


def spelt(call: Call) -> str:
    """With its floats, such as "layer_norm(eps=1e-05)" or "mul(0.5)"."""
    floats = {name: x for name, x in arguments_of(call).items() if type(x) is float and x}
    texts = [f"{name}=" * (name in call.op.arguments) + f"{x:g}" for name, x in floats.items()]
    return call.op.name + f"({', '.join(texts)})" * bool(texts)


def _is_same(x: Any, y: Any) -> bool:
    are_numbers = isinstance(x, int | float) and isinstance(y, int | float)
    return math.isclose(x, y, rel_tol=1e-6) if are_numbers else bool(x == y)
