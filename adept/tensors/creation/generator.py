"""Streams of random numbers. Their state is on the host, and a seed means the same anywhere."""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from adept.backend.devices import CPU, Device, DeviceLike, resolve_device
from adept.backend.foreign import type_name
from adept.graph.state import local
from adept.tensors.core import TensorCore, current_epoch

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "Generator", "default_generator", "get_rng_state", "initial_seed", "manual_seed", "seed",
    "set_rng_state",
]  # fmt: skip


# A saved state is five numbers, then an index and five more for each GPU that was seeded apart.
_WORD = 16  # bytes in each


class Generator:
    """A stream of random numbers: `g = Generator().manual_seed(0)`, then `rand(3, generator=g)`.

    Any generator serves tensors on any device.
    """

    _started: np.random.Generator | None = None
    _seed = _epoch = 0

    def __init__(self, device: DeviceLike = "cpu") -> None:
        self.device = Device(device)
        self._epoch = current_epoch()
        self._for_gpu: dict[int, Generator] = {}  # the streams of GPUs that were seeded apart

    def __deepcopy__(self, memo: dict[int, Any]) -> Generator:
        twin = Generator(self.device)
        twin._seed, twin._started = self._seed, copy.deepcopy(self._started)
        twin._for_gpu = copy.deepcopy(self._for_gpu)
        return twin

    @property
    def _in_use(self) -> Generator:
        draws = local.state.draws
        return self if draws is None else draws.stand_in(self)

    @property
    def _stream(self) -> np.random.Generator:
        if self._started is None:  # only now, since numpy.random is slow to import
            started = np.random.Generator(np.random.PCG64(self._seed))
            self._started = self._started or started  # another thread may have come first
        return self._started

    def manual_seed(self, seed: int) -> Self:
        """Start the stream again from `seed`. Returns the generator."""
        own = self._in_use
        own._seed, own._started, own._for_gpu = int(seed) % 2**64, None, {}
        return self

    def seed(self) -> int:
        """Start the stream again from an unpredictable seed, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed from which the stream started."""
        return self._in_use._seed

    def get_state(self) -> Tensor:
        """Where the stream is now, as a uint8 tensor for `set_state`."""
        packed = b"".join(operator.index(word).to_bytes(_WORD) for word in self._all_words())
        return TensorCore._wrap(np.frombuffer(packed, dtype=np.uint8), CPU)

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to where `get_state` was called. Returns the generator."""
        if not isinstance(new_state, TensorCore) or new_state._array.dtype != np.uint8:
            raise TypeError(
                "A random state is the uint8 tensor that adept's get_state() returned, "
                f"not this {type_name(new_state, advise=False)}."
            )
        packed = new_state._device._backend.download(new_state._live_array()).tobytes()
        words = [int.from_bytes(packed[at : at + _WORD]) for at in range(0, len(packed), _WORD)]
        is_whole = len(packed) % (6 * _WORD) == 5 * _WORD
        if not is_whole or max(words[3::6]) > 1 or max(words[4::6]) >= 2**32:
            raise RuntimeError("This random state did not come from adept's get_state().")
        own = self._in_use
        own._set_words(words[:5])
        own._for_gpu = {index: Generator() for index in words[5::6]}
        for at in range(5, len(words), 6):
            own._for_gpu[words[at]]._set_words(words[at + 1 : at + 6])
        return self

    def _all_words(self) -> list[int]:
        own = self._in_use
        words = own._words()
        for index, apart in own._for_gpu.items():
            words += [index, *apart._words()]
        return words

    def _words(self) -> list[int]:
        state = self._stream.bit_generator.state
        at = state["state"]
        return [self._seed, at["state"], at["inc"], state["has_uint32"], state["uinteger"]]

    def _set_words(self, words: list[int]) -> None:
        self._seed, state, increment, has_spare, spare = words
        self._stream.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": increment},
            "has_uint32": has_spare,
            "uinteger": spare,
        }


class Draws:
    """While it is `local.state.draws`, it has a say in this thread's random numbers."""

    def stand_in(self, generator: Generator) -> Generator:
        """The generator that is really used in place of `generator`."""
        return generator

    def before_draw(self, stream: np.random.Generator) -> None:
        """Numbers are about to be drawn from `stream`."""


default_generator = Generator()
default_generator.seed()


def generator_on(device: DeviceLike | None, generator: Generator | None) -> Generator | None:
    """What a `generator=` argument means for a tensor on `device`."""
    apart = default_generator._in_use._for_gpu
    if generator is not None or not apart:
        return generator
    index = resolve_device(device).index
    return None if index is None else apart.get(index)


def seed_gpus(indices: Iterable[int], seed: int) -> None:
    """Give GPUs streams of their own. Right after `manual_seed(seed)` there is nothing to do."""
    default, seeded = default_generator._in_use, Generator().manual_seed(seed)
    if default._started is not None or default._seed != seeded._seed or default._for_gpu:
        default._for_gpu.update({index: copy.deepcopy(seeded) for index in indices})


def stream(generator: Generator | None) -> np.random.Generator:
    """The NumPy stream behind a `generator=` argument, for one draw."""
    if generator is None:
        generator = default_generator
    elif not isinstance(generator, Generator):
        raise TypeError(f"generator must be an adept.Generator, not {type_name(generator)}.")
    draws = local.state.draws
    if draws is None:
        return generator._stream
    chosen = draws.stand_in(generator)._stream
    draws.before_draw(chosen)
    return chosen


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
