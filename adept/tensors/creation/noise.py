"""Each kind of random draw, described so that a replay or an ONNX model can make it afresh.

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
from adept.ops.onnx_form import Builder, NoOnnxForm, Wire
from adept.tensors.creation import draws
from adept.tensors.creation.generator import Generator, generator_on, stream
from adept.tensors.creation.leaves import uploaded

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

_WIDEST_RANGE = 2**40  # of integers that a float64 from 0 to 1 picks among evenly


class Draw(Op):
    promotion = Promotion.NONE
    shape: Shape
    dtype: DType

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        raise NotImplementedError

    def onnx_noise(self, ox: Builder, kind: str = "Uniform", shape: Shape | None = None) -> Wire:
        """Standard noise in float64, where rounding cannot bias what is made of it."""
        like = ox.constant(0.0, "float64").expand(self.shape if shape is None else shape)
        return like.op(f"Random{kind}Like")


class Rand(Draw):
    low: float = 0
    high: float = 1

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.uniform(self.shape, self.dtype, generator, self.low, self.high)

    def onnx(self, ox: Builder) -> Wire:
        drawn = self.onnx_noise(ox) * (self.high - self.low) + self.low
        rounded = drawn.cast(ox.dtype).cast("float64")  # it can reach the end that is left out
        return (rounded < float(ox.dtype.type(self.high))).where(rounded, self.low)


class Randn(Draw):
    mean: float = 0
    std: float = 1

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.normal(self.shape, self.dtype, generator, self.mean, self.std)

    def onnx(self, ox: Builder) -> Wire:
        return self.onnx_noise(ox, "Normal") * self.std + self.mean


class Exponential(Draw):
    rate: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.exponential(self.shape, self.dtype, generator, self.rate)

    def onnx(self, ox: Builder) -> Wire:
        return _waits(self.onnx_noise(ox)) / self.rate


class Gumbel(Draw):
    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        # In float64, where a draw of exactly 0 is out of reach.
        waits = draws.exponential(self.shape, dtypes.float64, generator, 1)
        return np.asarray(-np.log(waits), self.dtype.numpy)

    def onnx(self, ox: Builder) -> Wire:
        return -_waits(self.onnx_noise(ox)).log()


class Coins(Draw):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.coins(self.shape, self.dtype, generator, self.p)

    def onnx(self, ox: Builder) -> Wire:
        return self.onnx_noise(ox) < self.p


class DropoutMask(Draw):
    p: float

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return np.asarray(draws.uniform(self.shape, dtypes.float32, generator) >= self.p)

    def onnx(self, ox: Builder) -> Wire:
        return self.onnx_noise(ox) >= self.p


class Randint(Draw):
    low: int
    high: int

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return draws.integers(self.shape, self.dtype, generator, self.low, self.high)

    def onnx(self, ox: Builder) -> Wire:
        count = self.high - self.low
        if count > _WIDEST_RANGE:
            raise NoOnnxForm("ONNX cannot draw evenly from over 2**40 integers. Narrow the range")
        return (self.onnx_noise(ox) * count).cast("int64") + self.low


class Randperm(Draw):
    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        return stream(generator).permutation(self.shape[0]).astype(self.dtype.numpy)

    def onnx(self, ox: Builder) -> Wire:
        return self.onnx_noise(ox).argsort(0)


class Categories(Draw):
    """Indices for each row of its operand, in proportion to those weights."""

    replacement: bool

    def sample(self, generator: Generator | None, *operands: HostArray) -> HostArray:
        rows = operands[0].reshape(-1, operands[0].shape[-1])
        drawn = draws.categories(rows, self.shape[-1], self.replacement, generator)
        return drawn.reshape(self.shape)

    def onnx(self, ox: Builder, weights: Wire) -> Wire:
        weights, last = weights.cast("float64"), weights.ndim - 1
        if self.replacement:
            bounds = weights.op("CumSum", np.array(last))
            points = self.onnx_noise(ox) * bounds[..., -1:]
            return (bounds[..., None, :-1] <= points[..., None]).sum([last + 1])
        waits = _waits(self.onnx_noise(ox, shape=weights.shape)) / weights
        return waits.argsort(last).part(last, 0, self.shape[-1])


def _waits(uniform: Wire) -> Wire:
    """Exponential times, all above 0."""
    return -uniform.maximum(np.finfo("float64").tiny.item()).log()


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
