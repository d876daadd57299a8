"""Each kind of random draw, described so that a replay or an export can make it afresh.

To the graph and the viewer a drawn tensor is a leaf. Only traces hear how it came about.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend import dtypes
from adept.backend.base import HostArray, Shape
from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.graph.op import Op, Promotion
from adept.graph.state import local
from adept.tensors.creation import draws
from adept.tensors.creation.generator import Generator, generator_on, stream
from adept.tensors.creation.leaves import uploaded

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Draw(Op):
    promotion = Promotion.NONE
    shape: Shape
    dtype: DType

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        raise NotImplementedError


class Rand(Draw):
    low: float = 0
    high: float = 1

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.uniform(self.shape, self.dtype, generator, self.low, self.high)


class Randn(Draw):
    mean: float = 0
    std: float = 1

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.normal(self.shape, self.dtype, generator, self.mean, self.std)


class Exponential(Draw):
    rate: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.exponential(self.shape, self.dtype, generator, self.rate)


class Gumbel(Draw):
    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        # In float64, where a draw of exactly 0 is out of reach.
        waits = draws.exponential(self.shape, dtypes.float64, generator, 1)
        return np.asarray(-np.log(waits), self.dtype.numpy)


class Coins(Draw):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.coins(self.shape, self.dtype, generator, self.p)


class DropoutMask(Draw):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return np.asarray(draws.uniform(self.shape, dtypes.float32, generator) >= self.p)


class Randint(Draw):
    low: int
    high: int

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.integers(self.shape, self.dtype, generator, self.low, self.high)


class Randperm(Draw):
    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return stream(generator).permutation(self.shape[0]).astype(self.dtype.numpy)


class Categories(Draw):
    """Indices for each row of its operand, in proportion to those weights."""

    replacement: bool

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        rows = operands[0].reshape(-1, operands[0].shape[-1])
        drawn = draws.categories(rows, self.shape[-1], self.replacement, generator)
        return drawn.reshape(self.shape)


class DrawListener:
    """Hears of draws while it is a recorder, or among `listening.all`."""

    def before_draw(self, generator: Generator | None) -> None:
        """Numbers are about to be drawn."""

    def on_draw(
        self, draw: Draw, operands: Sequence[Tensor], result: Tensor, into: Tensor | None
    ) -> None:
        """They are in `result`, on their way `into` a tensor if they are to fill one."""


class _Listening(threading.local):
    all: tuple[DrawListener, ...] = ()  # unlike recorders, these hear through `unobserved()`


listening = _Listening()


def drawn(
    draw: Draw,
    generator: Generator | None,
    device: DeviceLike | None,
    *operands: Tensor,
    into: Tensor | None = None,
) -> Tensor:
    """A new leaf of random numbers."""
    recording = [each for each in local.state.recorders if isinstance(each, DrawListener)]
    listeners = {*listening.all, *recording}
    for listener in listeners:
        listener.before_draw(generator)
    given = [each._device._backend.download(each._live_array()) for each in operands]
    result = uploaded(draw.sample(generator_on(device, generator), *given), device)
    for listener in listeners:
        listener.on_draw(draw, operands, result, into)
    return result
