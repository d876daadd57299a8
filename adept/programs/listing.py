"""A trace as text."""

from __future__ import annotations

from typing import Any

from adept.capturing.naming.namer import given_name
from adept.graph.values import Value
from adept.programs.lineage import Lost, Origin
from adept.programs.program import Program

_LONGEST_ARGUMENT = 40


def kind_of(value: Value) -> str:
    return f"{value.dtype.name}{list(value.shape)} {value.device.label}"


def listing(program: Program) -> str:
    names: dict[Origin, str] = {}
    lines: list[str] = []

    def declare(value: Origin) -> str:
        names[value] = f"%{len(names)}"
        return names[value] + (f": {kind_of(value)}" if isinstance(value, Value) else "")

    def introduce(word: str, value: Value) -> None:
        name = given_name(value)
        lines.append(f"  {word} {declare(value)}" + (f"  # {name}" if name else ""))

    def refer(operand: Any) -> str:
        if isinstance(operand, Lost):
            return "<changed unseen>"
        if isinstance(operand, Value) and operand not in names:
            introduce("constant", operand)
        return names[operand] if isinstance(operand, Origin) else repr(operand)

    for number, stage in enumerate(program.stages):
        lines.append(f"stage {number}")
        for value in program.inputs(number):
            introduce("input", value)
        for each in stage.instructions:
            operands = [refer(operand) for operand in each.inputs]
            operands += [f"{name}={_brief(value)}" for name, value in each.arguments().items()]
            results = ", ".join(map(declare, each.outputs))
            scope = f"  # {path}" if (path := each.scope.path) else ""
            lines.append(f"  {results} = {each.op}({', '.join(operands)}){scope}")
        if number == 0:
            known = [guard for guard in program.guards if guard.origin in names]
            lines += [f"  guard {each.read.how}({names[each.origin]})" for each in known]
        outputs = [refer(value) for value in program.outputs(number)]
        lines.append(f"  return {', '.join(outputs)}".rstrip())
    return "\n".join(lines)


def _brief(argument: Any) -> str:
    text = repr(argument)
    return text if len(text) <= _LONGEST_ARGUMENT and "<" not in text and "\n" not in text else "…"
