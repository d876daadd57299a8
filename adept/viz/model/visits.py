"""Which call of its function, and which turn of its loops, each op belongs to.

A record has places in the source, not frames. A call or a turn begins where the place moves back.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from adept.records.folders import code_without_folders
from adept.records.passes import Pass
from adept.records.scopes import Place, Scope
from adept.records.sources import Site, Statement
from adept.records.tables import Call

_ALWAYS_ENTERED = re.compile(r"\s*(async\s+)?(def|class|with|try|finally)\b")


@dataclass(eq=False)
class Listing:
    """What is known of one function's text, or of the top level of a file or cell."""

    number: int
    is_function: bool
    lines: dict[int, str] = field(default_factory=dict)
    last_lines: dict[Statement, int] = field(default_factory=dict)  # of each header's block
    # The statements that run whenever a loop's turn, a branch or (for None) the function does.
    blocks: dict[Statement | None, set[Statement]] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Visit:
    """One call of a function, or one turn of a loop in it."""

    number: int
    listing: Listing
    loop: Statement | None
    parent: Visit | None
    last_calls: dict[int, Call]  # by line; of an inner loop, those of its last turn


class _Spot(NamedTuple):
    listing: Listing
    statement: Statement
    loops: tuple[Statement, ...]  # outermost first
    blocks: tuple[Statement | None, ...]  # the branches around it, then its innermost loop
    owner: str  # the class that its function is a method of


@dataclass(slots=True)
class _Cursor:
    """How far a function has got."""

    visits: list[Visit]
    spot: _Spot
    lead: Call  # the first op of the statement that is running


class Visits:
    def __init__(self, record: Pass) -> None:
        self.all: list[Visit] = []
        self.of: dict[Call, Visit] = {}
        self._listings: dict[tuple[str, str, int], Listing] = {}
        self._owners: dict[tuple[Scope, str], Scope | None] = {}
        sites = dict.fromkeys(call.site for call in record.calls)
        spots = {site: self._spot(site) for site in sites if site and site.source.text}
        self.listings = list(self._listings.values())
        cursors: dict[tuple[Listing, Scope | None], _Cursor] = {}
        stepped = record.flow.step_of
        for call in record.calls:
            if call.site is None or (spot := spots.get(call.site)) is None:
                continue
            key = spot.listing, self._module_call(call.scope, spot.owner) if spot.owner else None
            cursor = cursors.get(key) or cursors.setdefault(key, _Cursor([], spot, call))
            self._advance(cursor, spot, call)
            self.of[call], line = cursor.visits[-1], call.site.source.line
            for visit in cursor.visits:
                if call in stepped or visit.last_calls.get(line) not in stepped:
                    visit.last_calls[line] = call

    def _spot(self, site: Site) -> _Spot:
        source = site.source
        statement = site.statement or Statement(((source.line, code_without_folders(source.text)),))
        headers = list(_headers(statement))
        top = _line(headers[-1]) if source.function and headers else 0
        listing = self._listings.setdefault(
            (source.label or source.file, source.function, top),
            Listing(len(self._listings), bool(source.function)),
        )
        blocks: list[Statement | None] = []
        for header in headers:
            if not _ALWAYS_ENTERED.match(header.lines[0][1]):
                blocks.append(header)
            if header.is_loop:
                break
        else:
            blocks.append(None)
        if statement not in listing.blocks.setdefault(blocks[0], set()):
            listing.blocks[blocks[0]].add(statement)
            listing.lines.update(statement.lines)
            for header in headers:
                for number, text in header.lines:
                    listing.lines.setdefault(number, text)
                last = max(listing.last_lines.get(header, 0), statement.lines[-1][0])
                listing.last_lines[header] = last
        loops = tuple(header for header in reversed(headers) if header.is_loop)
        return _Spot(listing, statement, loops, tuple(blocks), source.function.rpartition(".")[0])

    def _module_call(self, scope: Scope, owner: str) -> Scope | None:
        """The nearest call of a module of that class, which tells nested calls apart."""
        if (scope, owner) not in self._owners:
            found: Scope | None = scope
            while found and not (isinstance(found.label, Place) and found.label.kind == owner):
                found = found.parent
            self._owners[scope, owner] = found
        return self._owners[scope, owner]

    def _advance(self, cursor: _Cursor, spot: _Spot, call: Call) -> None:
        before, visits, loops = cursor.spot, cursor.visits, spot.loops
        if visits and spot.statement is before.statement:
            if not _runs_again(spot, cursor.lead, call):
                return
            kept = len(loops)
        else:
            kept = 1
            while kept < min(len(visits), len(loops) + 1) and visits[kept].loop is loops[kept - 1]:
                kept += 1
            line = _line(spot.statement)
            # An op in a loop's own header runs between its turns.
            kept -= line < _line(before.statement) and line not in map(_line, before.loops)
        del visits[kept if spot.listing.is_function else max(kept, 1) :]
        for loop in (None, *loops)[len(visits) :]:
            self.all.append(
                Visit(len(self.all), spot.listing, loop, visits[-1] if visits else None, {})
            )
            visits.append(self.all[-1])
        cursor.spot, cursor.lead = spot, call


def _runs_again(spot: _Spot, lead: Call, call: Call) -> bool:
    """Whether a statement starts anew, rather than going on to a like op, as a `split` does."""
    if call.site is not lead.site or call.op.name != lead.op.name:
        return False
    if call.op.name in ("split", "chunk", "unbind") and call.inputs[:1] == lead.inputs[:1]:
        return False
    companions = sum(len(spot.listing.blocks.get(block, ())) for block in spot.blocks)
    return companions == 1 and call.scope.label == lead.scope.label


def _headers(statement: Statement) -> Iterator[Statement]:
    while statement.parent is not None:
        statement = statement.parent
        yield statement


def _line(statement: Statement) -> int:
    return statement.lines[0][0]
