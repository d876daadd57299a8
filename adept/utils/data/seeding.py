"""Random numbers inside a dataset, which do not depend on the process that draws them."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from adept.graph.state import unobserved
from adept.tensors.creation import randint
from adept.tensors.creation.generator import Generator, default_generator


class Stream(NamedTuple):
    """One library's global random numbers."""

    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


def _seed_numpy(seed: int) -> None:
    np.random.seed(divmod(seed, 2**32))


STREAMS = (
    Stream(default_generator.manual_seed, default_generator.get_state, default_generator.set_state),
    Stream(_seed_numpy, lambda: np.random.get_state(legacy=False), np.random.set_state),
    Stream(random.seed, random.getstate, random.setstate),
)


def draw_seed(generator: Generator | None) -> int:
    with unobserved():
        return int(randint(0, 2**62, (1,), generator=generator))


def seed_all(seed: int, streams: Sequence[Stream] = STREAMS) -> None:
    for stream in streams:
        stream.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A block that draws from `seed`, and leaves every stream where it was."""
    states = [stream.get_state() for stream in STREAMS]
    try:
        seed_all(seed)
        yield
    finally:
        for stream, state in zip(STREAMS, states):
            stream.set_state(state)


def left_alone_by(function: Callable[[], object]) -> list[Stream]:
    """Call `function`. Returns the streams that it did not seed or use."""
    before = [pickle.dumps(stream.get_state()) for stream in STREAMS]
    function()
    return [s for s, state in zip(STREAMS, before) if pickle.dumps(s.get_state()) == state]
