"""Running users' code again, without it counting a second time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from adept.graph.state import changed_state
from adept.tensors.creation.generator import get_rng_state, set_rng_state
from adept.tensors.tensor import Tensor


@contextmanager
def rehearsal(random_state: Tensor | None = None) -> Iterator[None]:
    """A block that leaves the random stream, and buffers such as running means, as they were."""
    before = get_rng_state()
    try:
        if random_state is not None:
            set_rng_state(random_state)
        with changed_state(buffers_frozen=True):
            yield
    finally:
        set_rng_state(before)
