"""Running users' code again, without it counting a second time."""

from __future__ import annotations

import copy
import functools
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from adept.autograd.nesting import reachable_from
from adept.graph.state import changed_state, local
from adept.tensors.creation.generator import Draws, Generator
from adept.tensors.memory.journal import Journal
from adept.tensors.memory.storage import WRITING

_MOST_SEARCHED = 2000  # objects, nearest first


@dataclass(frozen=True)
class Position:
    """Where a stream stands. NumPy's states hold arrays, so `key` is what compares."""

    key: object
    state: Any = field(compare=False)


def key_of(state: Any) -> object:
    if isinstance(state, dict):
        return [key_of(part) for part in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state


class ForeignStream(NamedTuple):
    """Random numbers from NumPy or `random`, which can be put back but not kept per thread."""

    get_state: Callable[[], Any]
    set_state: Callable[[Any], None]

    def position(self) -> Position:
        state = self.get_state()
        return Position(key_of(state), state)

    def seek(self, position: Position) -> None:
        self.set_state(position.state)


def streams_behind(code: Any) -> list[ForeignStream]:
    """What users' functions may draw from: the global streams, and generators that they name."""
    return [_stream_of(np.random), _stream_of(random), *streams_named_by(code)]


def streams_named_by(code: Any) -> list[ForeignStream]:
    kinds = np.random.Generator, np.random.RandomState, random.Random
    found = reachable_from(code, attributes=True, code=True, most=_MOST_SEARCHED)
    return [_stream_of(item) for item in found if type(item) in kinds]


def _stream_of(source: Any) -> ForeignStream:
    if isinstance(source, np.random.Generator):
        bits = source.bit_generator
        return ForeignStream(lambda: bits.state, functools.partial(setattr, bits, "state"))
    if hasattr(source, "getstate"):
        return ForeignStream(source.getstate, source.setstate)
    return ForeignStream(functools.partial(source.get_state, legacy=False), source.set_state)


class NotedDraws(Draws):
    """Notes where its stream stood at each draw, so that a dry run can repeat them."""

    def __init__(self) -> None:
        self._outer = local.state.draws or Draws()
        self.states: list[Any] = []

    def stand_in(self, generator: Generator) -> Generator:
        return self._outer.stand_in(generator)

    def before_draw(self, stream: np.random.Generator) -> None:
        self._outer.before_draw(stream)
        self.states.append(stream.bit_generator.state)


class _PrivateDraws(Draws):
    """Draws from copies, so that nothing has to be rewound under another thread."""

    def __init__(self, epoch: int, repeated: Iterable[Any]) -> None:
        self._outer = local.state.draws or Draws()
        self._epoch, self._repeated = epoch, iter(repeated)
        self._copies: dict[Generator, Generator] = {}

    def stand_in(self, generator: Generator) -> Generator:
        if generator._epoch >= self._epoch:
            return generator
        if generator not in self._copies:
            self._copies[generator] = copy.deepcopy(self._outer.stand_in(generator))
        return self._copies[generator]

    def before_draw(self, stream: np.random.Generator) -> None:
        state = next(self._repeated, None)
        if state is not None:
            stream.bit_generator.state = state


class dry_run(changed_state):
    """A block that leaves older tensors, adept's generators and `streams` as they were.

    Its draws from adept's generators are those of `repeated`, for as long as they last.
    """

    __slots__ = ("_journal",)

    def __init__(self, streams: Iterable[ForeignStream] = (), repeated: Iterable[Any] = ()) -> None:
        journal = self._journal = Journal()
        for stream in streams:
            journal.add(stream, functools.partial(_go_back, stream, stream.position()))
        draws = _PrivateDraws(journal.epoch, repeated)
        super().__init__(journal=journal, draws=draws, buffers_frozen=True)

    def _restore(self, *ignored: object) -> None:
        with WRITING:
            self._journal.undo()
        super()._restore()


def _go_back(stream: ForeignStream, position: Position) -> None:
    if stream.position() != position:
        stream.seek(position)
