"""Noticing random numbers that a replay or an export could not draw again as the code did."""

from __future__ import annotations

import _random
import ctypes
import functools
import random
from typing import Any, NamedTuple

import numpy as np

from adept.autograd.dry_run import key_of, streams_named_by
from adept.graph.node import clock
from adept.graph.sites import Site, capture_site
from adept.tensors.creation.generator import Generator, default_generator

_TWISTER_BYTES = 4 * (624 + 1)  # its words, and which is next


class StrayDraw(NamedTuple):
    what: str  # the start of a sentence
    site: Site | None
    order: int


@functools.lru_cache(maxsize=1)  # its key keeps the memory alive
def _memory_of(numpys: object, bits: Any, pythons: object) -> list[Any]:
    """Where the two global streams keep their states. NumPy's keeps a spare normal number too."""
    header = object.__basicsize__
    places = [
        (id(numpys) + header, np.random.RandomState.__basicsize__ - header),
        (id(pythons) + header, _random.Random.__basicsize__ - header),
    ]
    if type(bits) is np.random.MT19937:
        places.append((bits.ctypes.state_address, _TWISTER_BYTES))
    return [(ctypes.c_char * size).from_address(address) for address, size in places]


def _global_states() -> list[object]:
    """Something that changes with each draw from `np.random` or `random`.

    It reads their memory, since asking for their states would add a quarter to a small step.
    """
    numpys, pythons = np.random.mtrand._rand, vars(random)["_inst"]
    bits = numpys._bit_generator
    states = [pythons.gauss_next, *map(bytes, _memory_of(numpys, bits, pythons))]
    return states if type(bits) is np.random.MT19937 else [*states, key_of(bits.state)]


class StreamWatch:
    """Adds to `strays` whenever a stream moves other than by a draw that the trace holds."""

    def __init__(self, strays: list[StrayDraw], code: object) -> None:
        self.strays = strays
        self._own = default_generator._all_words()
        self._global = _global_states()
        named = [] if code is None else streams_named_by(code)
        self._named = [(stream, stream.position()) for stream in named]

    def stray(self, what: str, site: Site | None) -> None:
        self.strays.append(StrayDraw(what, site, next(clock)))

    def before_draw(self, generator: Generator | None) -> None:
        # Whether the code seeds a generator of its own on each call cannot be seen from here.
        if generator is not None and generator is not default_generator:
            self.stray("A Generator of its own was drawn from", capture_site())
        elif default_generator._all_words() != self._own:
            what = "The generator was seeded, set or used by another thread before the draw"
            self.stray(what, capture_site())

    def after_draw(self) -> None:
        self._own = default_generator._all_words()

    def forgive_since(self, order: int) -> None:
        """What a custom function drew, it will draw again when it is replayed."""
        while self.strays and self.strays[-1].order > order:
            self.strays.pop()

    def close(self) -> None:
        moved = [stream for stream, before in self._named if stream.position() != before]
        if moved or _global_states() != self._global:
            self.stray("Random numbers came from NumPy or Python's random", None)
        self._named, self._global = [], []
