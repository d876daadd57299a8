"""Streams of random numbers. All are drawn on the host, so a seed means the same on any device."""

from __future__ import annotations

import operator
import os
from typing import TYPE_CHECKING, Self

import numpy as np

from adept.backend.devices import CPU, Device, DeviceLike
from adept.tensors.core import TensorCore

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


_WORD = 16  # bytes in each number of a saved state, of which there are five


class Generator:
    """A stream of random numbers: `g = Generator().manual_seed(0)`, then `rand(3, generator=g)`.

    Any generator serves tensors on any device.
    """

    _started: np.random.Generator | None

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)
        self.manual_seed(0)

    @property
    def _stream(self) -> np.random.Generator:
        if self._started is None:  # only now, since numpy.random is slow to import
            self._started = np.random.Generator(np.random.PCG64(self._seed))
        return self._started

    def manual_seed(self, seed: int) -> Self:
        """Start the stream again from `seed`. Returns the generator."""
        self._seed = int(seed) % 2**64
        self._started = None
        return self

    def seed(self) -> int:
        """Start the stream again from an unpredictable seed, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed from which the stream started."""
        return self._seed

    def get_state(self) -> Tensor:
        """Where the stream is now, as a uint8 tensor for `set_state`."""
        state = self._stream.bit_generator.state
        position = state["state"]
        words = (
            self._seed,
            position["state"],
            position["inc"],
            state["has_uint32"],
            state["uinteger"],
        )
        packed = b"".join(operator.index(word).to_bytes(_WORD) for word in words)
        return TensorCore._wrap(np.frombuffer(packed, dtype=np.uint8), CPU)

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to where `get_state` was called. Returns the generator."""
        if not isinstance(new_state, TensorCore) or new_state._array.dtype != np.uint8:
            raise TypeError("A random state is the uint8 tensor that get_state() returned.")
        packed = new_state._device._backend.download(new_state._read()).tobytes()
        words = [int.from_bytes(packed[at : at + _WORD]) for at in range(0, len(packed), _WORD)]
        if len(packed) != 5 * _WORD or words[3] > 1 or words[4] >= 2**32:
            raise RuntimeError("This random state did not come from adept's get_state().")
        seed, state, increment, has_spare, spare = words
        self._stream.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": increment},
            "has_uint32": has_spare,
            "uinteger": spare,
        }
        self._seed = seed
        return self


default_generator = Generator()
default_generator.seed()


def stream(generator: Generator | None) -> np.random.Generator:
    """The NumPy stream behind a `generator=` argument."""
    if generator is None:
        return default_generator._stream
    if not isinstance(generator, Generator):
        raise TypeError(f"generator must be an adept.Generator, not {type(generator).__name__}.")
    return generator._stream


def manual_seed(seed: int) -> Generator:
    """Make the random numbers that follow repeatable, on every device."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed the default generator unpredictably, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed from which the default generator started."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """Where the default generator is now, as a uint8 tensor for `set_rng_state`."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back to where `get_rng_state` was called."""
    default_generator.set_state(new_state)
