"""Random numbers inside a dataset, which do not depend on the process that draws them."""

from __future__ import annotations

import pickle
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from adept.graph.state import unobserved
from adept.tensors.creation.generator import Generator, default_generator
from adept.tensors.creation.sampling import randint


class Stream(NamedTuple):
    """One library's global random numbers."""

    draw: Callable[[], int]
    seed: Callable[[int], Any]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]


Seeds = Sequence[int]  # one for each stream


def _draw(generator: Generator | None = None) -> int:
    with unobserved():
        return int(randint(0, 2**62, (1,), generator=generator))


STREAMS = (
    Stream(
        _draw,
        default_generator.manual_seed,
        default_generator.get_state,
        default_generator.set_state,
    ),
    Stream(
        lambda: int(np.random.randint(2**62, dtype=np.int64)),
        lambda seed: np.random.seed(divmod(seed, 2**32)),
        lambda: np.random.get_state(legacy=False),
        np.random.set_state,
    ),
    Stream(lambda: random.getrandbits(62), random.seed, random.getstate, random.setstate),
)


def draw_seeds(generator: Generator | None, *, adept_only: bool) -> Seeds:
    """An epoch's seeds. Each stream gives its own, so each library's seed decides its draws."""
    if generator is not None or adept_only:
        return [_draw(generator)] * len(STREAMS)
    return [stream.draw() for stream in STREAMS]


def seed_all(seeds: Seeds, offset: int, streams: Sequence[Stream] = STREAMS) -> None:
    for stream, seed in zip(STREAMS, seeds):
        if stream in streams:
            stream.seed(seed + offset)


@contextmanager
def seeded(seeds: Seeds, offset: int) -> Iterator[None]:
    """A block that draws from `seeds`, and leaves every stream where it was."""
    states = [stream.get_state() for stream in STREAMS]
    try:
        seed_all(seeds, offset)
        yield
    finally:
        for stream, state in zip(STREAMS, states):
            stream.set_state(state)


def left_alone_by(function: Callable[[], object]) -> list[Stream]:
    """Call `function`. Returns the streams that it did not seed or use."""
    before = [pickle.dumps(stream.get_state()) for stream in STREAMS]
    function()
    return [s for s, state in zip(STREAMS, before) if pickle.dumps(s.get_state()) == state]
