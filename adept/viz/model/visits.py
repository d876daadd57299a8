"""Which call of its function, and which turn of that function's loops, each op belongs to."""

from __future__ import annotations

import bisect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from adept.records.folders import code_without_folders
from adept.records.loops import Turn
from adept.records.passes import Pass
from adept.records.sources import Site, Statement
from adept.records.tables import Call
from adept.viz.model.lines.line_op import LineOp, real_calls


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
    positions: list[int]  # of its calls, among the pass's


class _Spot(NamedTuple):
    listing: Listing
    line: int  # where its statement starts
    loops: tuple[Statement, ...]  # outermost first


class Visits:
    """A loop may have any number of turns, so each is found when it is asked for."""

    def __init__(self, record: Pass) -> None:
        self._calls, self._positions = record.calls, record.positions
        self._stepped = record.flow.step_of
        self._listings: dict[tuple[str, str, int], Listing] = {}
        self._guesses: dict[Listing, tuple[Call, int, Call]] = {}
        self._turns: dict[Hashable, Visit] = {}
        calls = record.calls
        if LineOp in map(type, {call.op for call in calls}):
            calls = [each for call in calls for each in real_calls(call)]
        sites = dict.fromkeys([call.site for call in calls])
        self._spots: dict[Site | None, _Spot] = {
            site: self._spot(site) for site in sites if site and site.source.text
        }
        self.listings = list(self._listings.values())
        self._outermost = list(self._function_calls())  # by position

    def of(self, call: Call) -> Visit | None:
        """The innermost; None if the call has no source."""
        return self._around(self._positions[call], None) if call in self._positions else None

    def numbered(self, number: int) -> Visit:
        depth, position = divmod(number, len(self._calls))
        visit = self._around(position, depth)
        assert visit is not None
        return visit

    def last_calls(self, visit: Visit) -> dict[int, Call]:
        """By line, a stepped one if there is any; of an inner loop, those of its last turn."""
        calls = list(map(self._calls.__getitem__, visit.positions))
        last = {call.site.source.line: call for call in calls if call.site}
        if not all(call in self._stepped for call in last.values()):
            last |= {c.site.source.line: c for c in calls if c.site and c in self._stepped}
        return last

    def _function_calls(self) -> Iterator[Visit | None]:
        visits: dict[Hashable, Visit] = {}
        for position, call in enumerate(self._calls):
            visit = None
            if spot := self._spots.get(call.site):
                listing = spot.listing
                # A notebook runs each statement of a cell by itself.
                which: Hashable = call.invocation if listing.is_function else 0
                key = listing, which if call.invocation else self._guess(call, spot)
                if (visit := visits.get(key)) is None:
                    visit = visits[key] = Visit(position, listing, None, None, [])
                visit.positions.append(position)
            yield visit

    def _around(self, position: int, most_loops: int | None) -> Visit | None:
        call, visit = self._calls[position], self._outermost[position]
        if visit is None or not call.invocation:
            return visit
        for depth, loop in enumerate(self._spots[call.site].loops[:most_loops], 1):
            key = visit, loop, _turn_of(call, _line(loop))
            if key not in self._turns:
                own = self._same_turn(visit.positions, position, loop)
                number = depth * len(self._calls) + own[0]
                self._turns[key] = Visit(number, visit.listing, loop, visit, own)
            visit = self._turns[key]
        return visit

    def _same_turn(self, positions: list[int], position: int, loop: Statement) -> list[int]:
        """A function takes one turn at a time, so they are neighbours."""
        line = _line(loop)
        turn = _turn_of(self._calls[position], line)

        def is_in_turn(at: int) -> bool:
            call = self._calls[positions[at]]
            return loop in self._spots[call.site].loops and _turn_of(call, line) == turn

        start = stop = bisect.bisect_left(positions, position)
        while start and is_in_turn(start - 1):
            start -= 1
        while stop < len(positions) and is_in_turn(stop):
            stop += 1
        return positions[start:stop]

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
