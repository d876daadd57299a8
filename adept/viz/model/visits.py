"""Which call of its function, and which turn of that function's loops, each op belongs to."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from adept.records.folders import code_without_folders
from adept.records.loops import Turn
from adept.records.passes import Pass
from adept.records.sources import Site, Statement
from adept.records.tables import Call
from adept.viz.model.lines.line_op import real_calls


@dataclass(eq=False)
class Listing:
    """What is known of one function's text, or of the top level of a file or cell."""

    number: int
    is_function: bool
    lines: dict[int, str] = field(default_factory=dict)
    last_lines: dict[Statement, int] = field(default_factory=dict)  # of each statement or block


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
    line: int  # where its statement starts
    loops: tuple[Statement, ...]  # outermost first


class Visits:
    def __init__(self, record: Pass) -> None:
        self.all: list[Visit] = []
        self.of: dict[Call, Visit] = {}
        self._listings: dict[tuple[str, str, int], Listing] = {}
        self._visits: dict[Hashable, Visit] = {}
        self._guesses: dict[Listing, tuple[Call, int, Call]] = {}
        sites = dict.fromkeys(each.site for call in record.calls for each in real_calls(call))
        spots = {site: self._spot(site) for site in sites if site and site.source.text}
        self.listings = list(self._listings.values())
        stepped, latest, visit = record.flow.step_of, None, None
        for call in record.calls:
            if call.site is None or (spot := spots.get(call.site)) is None:
                continue
            where = call.turn, call.invocation, spot.listing, spot.loops
            if visit is None or where != latest or not call.invocation:
                visit, latest = self._innermost(call, spot), where
            self.of[call] = visit
            line, is_stepped = call.site.source.line, call in stepped
            around: Visit | None = visit
            while around is not None:
                if is_stepped or around.last_calls.get(line) not in stepped:
                    around.last_calls[line] = call
                around = around.parent

    def _spot(self, site: Site) -> _Spot:
        source = site.source
        statement = site.statement or Statement(((source.line, code_without_folders(source.text)),))
        headers = list(_headers(statement))
        top = _line(headers[-1]) if source.function and headers else 0
        listing = self._listings.setdefault(
            (source.label or source.file, source.function, top),
            Listing(len(self._listings), bool(source.function)),
        )
        if statement not in listing.last_lines:
            listing.lines.update(statement.lines)
            last = listing.last_lines[statement] = statement.lines[-1][0]
            for header in headers:
                for number, text in header.lines:
                    listing.lines.setdefault(number, text)
                listing.last_lines[header] = max(listing.last_lines.get(header, 0), last)
        loops = tuple(header for header in reversed(headers) if header.is_loop)
        return _Spot(listing, _line(statement), loops)

    def _innermost(self, call: Call, spot: _Spot) -> Visit:
        listing = spot.listing
        if not call.invocation:
            return self._visit(self._guess(call, spot), listing, None, None)
        # A notebook runs each statement of a cell by itself.
        visit = self._visit(call.invocation if listing.is_function else 0, listing, None, None)
        for loop in spot.loops:
            visit = self._visit(_turn_of(call, _line(loop)), listing, loop, visit)
        return visit

    def _visit(
        self, which: Hashable, listing: Listing, loop: Statement | None, parent: Visit | None
    ) -> Visit:
        key = which, listing, loop, parent
        visit = self._visits.get(key)
        if visit is None:
            visit = self._visits[key] = Visit(len(self.all), listing, loop, parent, {})
            self.all.append(visit)
        return visit

    def _guess(self, call: Call, spot: _Spot) -> Call:
        """With no invocation known, as under a debugger: the first op since the code went back."""
        first, line, lead = self._guesses.get(spot.listing, (call, spot.line, call))
        if spot.line < line or (call.site is lead.site and call.op.name == lead.op.name):
            first = lead = call
        self._guesses[spot.listing] = first, spot.line, lead if spot.line == line else call
        return first


def _turn_of(call: Call, line: int) -> Turn | None:
    turn = call.turn
    while turn is not None and turn[0].line != line:
        turn = turn[0].within
    return turn


def _headers(statement: Statement) -> Iterator[Statement]:
    while statement.parent is not None:
        statement = statement.parent
        yield statement


def _line(statement: Statement) -> int:
    return statement.lines[0][0]
