"""A table as a cell's output. Its styles are inline, so that an untrusted notebook keeps them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from adept.viz.formatting.markup import Markup, escape, join, tag
from adept.viz.formatting.palette import MONO, SANS, stylesheet
from adept.viz.table.bars import Barred
from adept.viz.table.traces import Amount, Row, Trace

_CELL = "padding:3px 14px 3px 0;border:0;vertical-align:middle;max-width:none;font-weight:normal"
_FORMULA = f"{_CELL};text-align:left"
_AMOUNT = f"{_CELL};padding-right:40px;text-align:right;font-family:{MONO};white-space:pre"
_COLOURS = (
    ".adept-trace table,.adept-trace td{color:var(--adept-ink)}"
    ".adept-trace th{color:var(--adept-muted)}"
    ".adept-trace .adept-derivative{color:var(--adept-accent)}"
)
_PLAIN_ROW = "background:none;border:0"
_BRACKETS = "display:inline-block;padding:0 5px;border:solid;border-width:0 1px;border-radius:4px"
_TO_FILL_IN = "display:inline-block;width:6em;height:1.3em;border-bottom:1px dashed gray"


class _Html(Barred):
    def name(self, text: str) -> str:
        return escape(text)

    def words(self, text: str) -> str:
        return escape(text)

    def operator(self, sign: str, *, spaced: bool = True) -> str:
        return escape(super().operator(sign, spaced=spaced))

    def barred(self, stem: str, indices: str) -> str:
        return tag("span", stem, style="text-decoration:overline") + indices


_HTML = _Html()


def html(traces: Sequence[Trace]) -> Markup:
    headings = (
        (tag("th", trace.heading, style=_FORMULA), tag("th", trace.amounts, style=_AMOUNT))
        for trace in traces
    )
    lines = itertools.zip_longest(*(trace.rows for trace in traces))
    table = tag(
        "table",
        tag("thead", tag("tr", headings, style=_PLAIN_ROW), style="border:0"),
        tag("tbody", (tag("tr", map(_cells, traces, line), style=_PLAIN_ROW) for line in lines)),
        style=f"margin:0;border-collapse:collapse;table-layout:auto;font:13px/1.4 {SANS}",
    )
    return tag(
        "div",
        tag("style", Markup(stylesheet() + _COLOURS)),
        table,
        # MathJax would typeset a name that has dollar signs.
        class_="adept-themed adept-trace tex2jax_ignore mathjax_ignore",
        style="overflow-x:auto",
    )


def _cells(trace: Trace, row: Row | None) -> Markup:
    kind = "adept-derivative" if trace.is_derivative else None
    return join(
        tag("td", row and Markup(_HTML.statement(row)), style=_FORMULA),
        tag("td", row and _amount(row.amount), class_=kind, style=_AMOUNT),
    )


def _amount(amount: Amount) -> str:
    if isinstance(amount, str):
        return amount or tag("span", style=_TO_FILL_IN)
    widths = [max(map(len, column)) for column in zip(*amount.rows)]
    text = "\n".join("  ".join(map(str.rjust, row, widths)) for row in amount.rows)
    return tag("span", text, style=_BRACKETS)
