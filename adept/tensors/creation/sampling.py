"""Making tensors of random numbers, and filling tensors with them."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend import dtypes
from adept.backend.devices import Device, DeviceLike
from adept.backend.dtypes import DType
from adept.backend.foreign import refuse_pytorch
from adept.graph.saving import with_room
from adept.graph.state import local
from adept.ops.pointwise import sampling as ops
from adept.ops.structure.regions import WHOLE
from adept.tensors.arguments import Sizes, need_tensors, number
from adept.tensors.core import Operand, TensorCore
from adept.tensors.creation import draws, noise
from adept.tensors.creation.generator import Generator
from adept.tensors.creation.leaves import dtype_or, like, shape_of
from adept.tensors.dispatch import apply
from adept.tensors.dispatch.operands import common_device
from adept.tensors.formats import MemoryFormat
from adept.tensors.memory.writes import assign, write
from adept.tensors.pointwise.forms import into

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip


def rand(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    out: Tensor | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random numbers, uniform from 0 up to but not including 1."""
    dtype, device = _like_out(out, dtype, device)
    draw = noise.Rand(shape_of(sizes, size), dtype_or(dtype))
    return into(out, _leaf(draw, generator, device, requires_grad))


def randn(
    *sizes: Sizes,
    size: Sizes | None = None,
    generator: Generator | None = None,
    out: Tensor | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random numbers from the normal distribution with mean 0 and standard deviation 1."""
    dtype, device = _like_out(out, dtype, device)
    draw = noise.Randn(shape_of(sizes, size), dtype_or(dtype))
    return into(out, _leaf(draw, generator, device, requires_grad))


def randint(
    low: int = 0,
    high: Sizes | None = None,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Random integers from `low` up to but not including `high`.

    Call it as `randint(high, size)` or `randint(low, high, size)`.
    """
    dtype, device = _like_out(out, dtype, device)
    if size is None:
        high, size = None, high
    if not isinstance(size, tuple | list):
        raise TypeError("randint needs a size that is a tuple, as in randint(0, 10, (3,)).")
    draw = noise.Randint(shape_of([size]), dtype_or(dtype, dtypes.int64), *_bounds(low, high))
    return into(out, _leaf(draw, generator, device, requires_grad))


def _like_out(
    out: Tensor | None, dtype: DType | None, device: DeviceLike | None
) -> tuple[DType | None, DeviceLike | None]:
    if not isinstance(out, TensorCore):
        return dtype, device
    return dtype or out.dtype, out.device if device is None else device


def _bounds(low: Any, high: Any) -> tuple[int, int]:
    """As for `range`, a single bound is the upper one."""
    return (0, operator.index(low)) if high is None else (operator.index(low), operator.index(high))


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """The integers from 0 to `n - 1`, in random order."""
    dtype, device = _like_out(out, dtype, device)
    (count,), kind = shape_of([n]), dtype_or(dtype, dtypes.int64)
    if count > draws.whole_numbers(kind).stop:
        raise RuntimeError(f"The integers up to {count - 1} do not fit {kind.name}.")
    return into(out, _leaf(noise.Randperm((count,), kind), generator, device, requires_grad))


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """`rand`, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return rand(input.shape, generator=generator, **options)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = None,
) -> Tensor:
    """`randn`, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return randn(input.shape, generator=generator, **options)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`randint`, with the shape, dtype and device of `input`."""
    options = like(input, dtype, device, requires_grad)
    return randint(low, high, input.shape, generator=generator, **options)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sizes | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Normal random numbers: `normal(0, 1, size)`, or one for each element of `mean` and `std`.

    No gradient passes through them. To train `mean` and `std`, write `mean + std * randn(...)`.
    """
    if size is not None:
        moments = number(mean, "mean"), number(std, "std")
        draw = noise.Randn(shape_of([size]), dtype_or(dtype), *moments)
        return _leaf(draw, generator, device, requires_grad)
    refuse_pytorch("normal", mean, std)
    given = [each._array for each in (mean, std) if isinstance(each, TensorCore)]
    if not given or dtype is not None or device is not None or requires_grad:
        raise TypeError(
            "normal takes either two numbers and a size, or a tensor mean or std alone."
        )
    if not _within(std, 0, np.inf):
        raise RuntimeError("A standard deviation cannot be negative.")
    op = ops.Normal()
    shapes = [array.shape for array in given]
    if mismatch := op.explain_shapes(*shapes):
        raise RuntimeError(f"normal cannot take this mean and std: {mismatch}.")
    draw = noise.Randn(np.broadcast_shapes(*shapes), dtypes.common_dtype(given))
    return apply(op, mean, std, _operand(draw, generator, common_device(op, (mean, std))))


def bernoulli(
    input: Tensor, p: float | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Ones and zeros: each is 1 with the probability in `input`, or with `p` if that is given."""
    need_tensors("bernoulli", input)
    if p is not None:
        coins = noise.Coins(input.shape, input.dtype, number(p, "p"))
        return noise.drawn(coins, generator, input._device)
    if not input.dtype.is_floating_point or not _within(input, 0, 1):
        raise RuntimeError("bernoulli needs floating-point probabilities between 0 and 1.")
    draw = noise.Rand(input.shape, dtypes.promote_types(input.dtype, dtypes.float32))
    return apply(ops.Bernoulli(), input, _operand(draw, generator, input._device))


def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """`num_samples` indices for each row of `input`, drawn in proportion to its weights."""
    need_tensors("multinomial", input)
    if input.ndim not in (1, 2) or not input.dtype.is_floating_point or not input.shape[-1]:
        raise RuntimeError("multinomial needs a vector or matrix of floating-point weights.")
    count, choices = operator.index(num_samples), input.shape[-1]
    if count < 1 or (count > choices and not replacement):
        advice = "" if count < 1 else " without replacement=True"
        raise RuntimeError(f"multinomial cannot draw {count} of {choices} categories{advice}.")
    draw = noise.Categories((*input.shape[:-1], count), dtypes.int64, replacement)
    return apply(ops.Multinomial(), input, _operand(draw, generator, input._device, input))


def uniform_(
    self: Tensor, low: float = 0, /, to: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with random numbers, uniform from `low` up to but not including `to`."""
    bounds = number(low, "low"), number(to, "to")
    return _fill(self, noise.Rand(self.shape, self.dtype, *bounds), generator)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with random numbers from a normal distribution."""
    moments = number(mean, "mean"), number(std, "std")
    return _fill(self, noise.Randn(self.shape, self.dtype, *moments), generator)


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with random numbers from the exponential distribution whose mean is `1 / lambd`."""
    return _fill(self, noise.Exponential(self.shape, self.dtype, number(lambd, "lambd")), generator)


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones and zeros: each is 1 with probability `p`, a number or a tensor."""
    if isinstance(p, TensorCore):
        drawn = bernoulli(p.detach().expand(self.shape), generator=generator)
        return _become(self, drawn.to(self._device, self.dtype))
    return _fill(self, noise.Coins(self.shape, self.dtype, number(p, "p")), generator)


def random_(
    self: Tensor,
    low: int | None = None,
    /,
    to: int | None = None,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Fill with random integers, as `randint` would. With no bounds, from 0 to the dtype's most."""
    if low is None and to is None:
        to = draws.whole_numbers(self.dtype).stop
    return _fill(self, noise.Randint(self.shape, self.dtype, *_bounds(low or 0, to)), generator)


def _within(operand: Operand, low: float, high: float) -> bool:
    if not isinstance(operand, TensorCore):
        return low <= operand <= high
    array, backend = operand._live_array(), operand._device._backend
    inside = with_room(backend.run, lambda xp: ((array >= low) & (array <= high)).all())
    return bool(backend.download(inside))


def _leaf(
    draw: noise.Draw, generator: Generator | None, device: DeviceLike | None, requires_grad: bool
) -> Tensor:
    leaf = noise.drawn(draw, generator, device)
    return leaf.requires_grad_() if requires_grad else leaf


def _operand(
    draw: noise.Draw, generator: Generator | None, device: Device, *operands: Tensor
) -> Tensor:
    """Noise for an op. The user did not make it, so it has no line of its own."""
    operand = noise.drawn(draw, generator, device, *operands)
    operand._identity().site = None
    return operand


def _fill(tensor: Tensor, draw: noise.Draw, generator: Generator | None) -> Tensor:
    return _become(tensor, noise.drawn(draw, generator, tensor._device, into=tensor))


def _become(tensor: Tensor, drawn: Tensor) -> Tensor:
    tensor._identity()  # or it would take over that of `drawn`
    if tensor.requires_grad and local.state.grad_enabled:
        write(tensor, WHOLE, drawn)  # it stays in the graph, and its old values get gradient 0
        return tensor
    return assign(tensor, drawn)
