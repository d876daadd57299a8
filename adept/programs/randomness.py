"""Noticing random numbers that a replay or an export could not draw again as the code did."""

from __future__ import annotations

from typing import NamedTuple

from adept.autograd.dry_run import streams_behind
from adept.graph.node import clock
from adept.graph.sites import Site, capture_site
from adept.tensors.creation.generator import Generator, default_generator


class StrayDraw(NamedTuple):
    what: str  # the start of a sentence
    site: Site | None
    order: int


def _own_state() -> bytes:
    return bytes(default_generator.get_state()._live_array())


class StreamWatch:
    """Adds to `strays` whenever a stream moves other than by a draw that the trace holds."""

    def __init__(self, strays: list[StrayDraw], code: object) -> None:
        self.strays = strays
        self._own = _own_state()
        self._foreign = [(stream, stream.position()) for stream in streams_behind(code)]

    def stray(self, what: str, site: Site | None) -> None:
        self.strays.append(StrayDraw(what, site, next(clock)))

    def before_draw(self, generator: Generator | None) -> None:
        # Whether the code seeds a generator of its own on each call cannot be seen from here.
        if generator is not None and generator is not default_generator:
            self.stray("A Generator of its own was drawn from", capture_site())
        elif _own_state() != self._own:
            what = "The generator was seeded, set or used by another thread before the draw"
            self.stray(what, capture_site())

    def after_draw(self) -> None:
        self._own = _own_state()

    def forgive_since(self, order: int) -> None:
        """What a custom function drew, it will draw again when it is replayed."""
        while self.strays and self.strays[-1].order > order:
            self.strays.pop()

    def close(self) -> None:
        if any(stream.position() != before for stream, before in self._foreign):
            self.stray("Random numbers came from NumPy or Python's random", None)
        self._foreign = []
