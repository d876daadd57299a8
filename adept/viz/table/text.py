"""A table as plain text, Markdown and CSV."""

from __future__ import annotations

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

from adept.records.formulas.tree import Gradient
from adept.viz.draw.readings import listed
from adept.viz.table.bars import Barred, RowText, stem_and_indices
from adept.viz.table.traces import Amount, Trace

_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]<>|&~$]|:(?=\S)|(?<=www)\.|(?<=\S)@", re.IGNORECASE)
# Where a comma is the decimal sign, a spreadsheet starts a new cell after each semicolon.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])")
_LIKE_A_NUMBER = re.compile(r"(?=.*\d)[\d\s.,:/%$()eE+-]+|true|false", re.IGNORECASE)


class _Macrons(Barred):
    def barred(self, stem: str, indices: str) -> str:
        return f"{stem}\N{COMBINING MACRON}{indices}"


def _lines(
    traces: Sequence[Trace], formula: Callable[[str], str], amount: Callable[[str], str]
) -> list[list[str]]:
    """The headings, then the rows. Plain text has a bar only for one letter, and else writes ∂."""
    lefts = (row.left for trace in traces for row in trace.rows)
    stems = (stem_and_indices(left.of.name)[0] for left in lefts if isinstance(left, Gradient))
    notation = _Macrons() if all(len(stem) == 1 for stem in stems) else RowText()
    columns = []
    for trace in traces:
        columns.append([trace.heading, *(formula(notation.statement(row)) for row in trace.rows)])
        columns.append([trace.amounts, *(amount(_on_one_line(row.amount)) for row in trace.rows)])
    return [list(line) for line in itertools.zip_longest(*columns, fillvalue="")]


def _on_one_line(amount: Amount) -> str:
    return amount if isinstance(amount, str) else listed(amount)


def _aligned(lines: list[list[str]]) -> list[list[str]]:
    """Formulas to the left, and numbers to the right."""

    def width(text: str) -> int:
        return sum(not unicodedata.combining(character) for character in text)

    widths = [max(map(width, column)) for column in zip(*lines)]
    return [
        [
            " " * (most - width(cell)) + cell if at % 2 else cell + " " * (most - width(cell))
            for at, (cell, most) in enumerate(zip(line, widths))
        ]
        for line in lines
    ]


def plain(traces: Sequence[Trace]) -> str:
    return "\n".join("   ".join(line).rstrip() for line in _aligned(_lines(traces, str, str)))


def markdown(traces: Sequence[Trace]) -> str:
    headings, *rows = _lines(traces, lambda text: _MARKDOWN_SIGNS.sub(r"\\\g<0>", text), str)
    lines = _aligned([headings, ["---", "---:"] * len(traces), *rows])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def spreadsheet(traces: Sequence[Trace]) -> str:
    """CSV. Without the byte order mark, Excel would not read it as UTF-8."""
    file = io.StringIO()
    csv.writer(file).writerows(_lines(traces, _kept_as_text, _as_number))
    return f"\N{BYTE ORDER MARK}{file.getvalue()}"


def _kept_as_text(text: str) -> str:
    return f"'{text}" if _LIKE_A_NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)


def _as_number(text: str) -> str:
    """A hyphen before anything but a number would start a formula."""
    return text.replace("−", "-") if re.fullmatch(r"[\d.e−]+|\[.*", text) else text
