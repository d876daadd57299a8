"""Names as they are written on a blackboard: with subscripts, and short."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Sequence

from adept.records.folders import code_without_folders
from adept.records.passes import Pass
from adept.records.phrases import expression_in
from adept.records.sources import source_of
from adept.records.tables import Call, Value
from adept.viz.model.expressions import as_text, expression

# A letter, or d and a letter, then digits; but no attribute, so that fc.w1 stays a path.
_NUMBERED = re.compile(r"(?<![\w.])(d?[^\W\d_])_?(\d+)(?![\w(])")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LONGEST_UNNAMED = 10


def subscripted(name: str) -> str:
    return _NUMBERED.sub(lambda found: found[1] + found[2].translate(_LOWERED), name)


def is_unnamed(record: Pass, value: Value) -> bool:
    """Whether it is a result that goes by its expression, or by its op, for want of a name."""
    call, title = record.makers.get(value), record.title(value)
    if call is None or value in record.gradient_names:
        return False
    source = source_of(call.site)
    written = source.text[slice(*source.span)]
    is_expression = not title.isidentifier() and title == code_without_folders(written)
    is_wrapped = call.site is not None and call.site.extent[0] < call.site.extent[2]
    return is_expression or title == call.op.name or (is_wrapped and _is_computation(title))


def _is_computation(title: str) -> bool:
    """Whether nothing could be assigned to it, as to `self.h` or `z[0]`."""
    return isinstance(expression_in(title), ast.BinOp | ast.UnaryOp | ast.Call | ast.Compare)


def short_names(record: Pass, calls: Sequence[Call]) -> dict[Value, str]:
    """For each unnamed result its expression; or v₁, v₂ and so on, if that is too long."""
    values = {value for call in calls for value in (*call.tensors(), *call.results)}
    unnamed = {each for each in values if is_unnamed(record, each)}
    written = {each: subscripted(record.title(each)) for each in values - unnamed}
    taken = set(written.values())
    letter = next((each for each in "vut" if not any(n[:1] == each for n in taken)), "v")
    numbered = (subscripted(f"{letter}{number}") for number in itertools.count(1))
    free = (name for name in numbered if name not in taken)
    is_out = len(record.roots) == 1 and "out" not in taken
    names: dict[Value, str] = {}

    def name_of(value: Value) -> str:
        return names.get(value) or written.get(value) or subscripted(record.title(value))

    for call in calls:
        for value in filter(unnamed.__contains__, call.results):
            text = as_text(expression(name_of, call, value))
            if len(text) > _LONGEST_UNNAMED or text in taken:
                text = "out" if is_out and value in record.roots else next(free)
            names[value] = text
            taken.add(text)
    return names
