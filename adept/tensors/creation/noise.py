"""Each kind of random draw, described so that a replay or an export can make it afresh.

To the graph and the viewer a drawn tensor is a leaf. Only traces hear how it came about.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from adept.backend import dtypes
from adept.backend.base import Array, Backend, HostArray, Shape
from adept.backend.devices import DeviceLike, resolve_device
from adept.backend.dtypes import DType
from adept.graph.op import Op, Promotion
from adept.graph.saving import with_room
from adept.graph.state import local
from adept.tensors.core import new_leaf
from adept.tensors.creation import draws
from adept.tensors.creation.generator import Generator, generator_on, stream

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend
    from adept.tensors.tensor import Tensor


class Draw(Op):
    promotion = Promotion.NONE
    shape: Shape
    dtype: DType

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        raise NotImplementedError

    def sample_on(self, backend: Backend, generator: Generator | None, *operands: Any) -> Array:
        return with_room(backend.upload, self.sample(generator, *operands))


class FromUniform(Draw):
    """It takes one uniform number for each element, so a GPU can `fill` in the same by itself."""

    def fill(self, gpu: GpuBackend, out: Array, generator: Generator | None) -> None:
        raise NotImplementedError

    def sample_on(self, backend: Backend, generator: Generator | None, *operands: Any) -> Array:
        if not backend.runs_cuda:
            return with_room(backend.adopt, self.sample(generator))
        out = with_room(backend.run, lambda xp: xp.empty(self.shape, self.dtype.numpy))
        backend.run(lambda xp: self.fill(cast("GpuBackend", backend), out, generator))
        return out


class Rand(FromUniform):
    low: float = 0
    high: float = 1

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.uniform(self.shape, self.dtype, generator, self.low, self.high)

    def fill(self, gpu: GpuBackend, out: Array, generator: Generator | None) -> None:
        from adept.tensors.creation import gpu_draws  # only programs with a GPU load it

        gpu_draws.uniform(gpu, out, generator, self.low, self.high)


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


class Coins(FromUniform):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.coins(self.shape, self.dtype, generator, self.p)

    def fill(self, gpu: GpuBackend, out: Array, generator: Generator | None) -> None:
        from adept.tensors.creation import gpu_draws

        gpu_draws.coins(gpu, out, generator, self.p)


class DropoutMask(FromUniform):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.kept(self.shape, generator, self.p)

    def fill(self, gpu: GpuBackend, out: Array, generator: Generator | None) -> None:
        from adept.tensors.creation import gpu_draws

        gpu_draws.kept(gpu, out, generator, self.p)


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
    target = resolve_device(device)
    array = draw.sample_on(target._backend, generator_on(target, generator), *given)
    result = new_leaf(array, target, False)
    for listener in listeners:
        listener.on_draw(draw, operands, result, into)
    return result
