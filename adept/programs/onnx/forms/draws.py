"""The ONNX forms of random draws, which the runtime makes from its own stream."""

from __future__ import annotations

import numpy as np

from adept.backend.base import Shape
from adept.programs.onnx.builder import Builder
from adept.programs.onnx.forms.lookup import form, register
from adept.programs.onnx.wires import NoOnnxForm, Wire
from adept.tensors.creation import noise

_WIDEST_RANGE = 2**40  # of integers that a float64 from 0 to 1 picks among evenly


def _noise(op: noise.Draw, ox: Builder, kind: str = "Uniform", shape: Shape | None = None) -> Wire:
    """Standard noise in float64, where rounding cannot bias what is made of it."""
    like = ox.constant(0.0, "float64").expand(op.shape if shape is None else shape)
    return like.op(f"Random{kind}Like")


@form.register
def _rand(op: noise.Rand, ox: Builder) -> Wire:
    drawn = _noise(op, ox) * (op.high - op.low) + op.low
    rounded = drawn.cast(ox.dtype).cast("float64")  # it can reach the end that is left out
    return (rounded < float(ox.dtype.type(op.high))).where(rounded, op.low)


@form.register
def _randint(op: noise.Randint, ox: Builder) -> Wire:
    count = op.high - op.low
    if count > _WIDEST_RANGE:
        raise NoOnnxForm("ONNX cannot draw evenly from over 2**40 integers. Narrow the range")
    return (_noise(op, ox) * count).cast("int64") + op.low


@form.register
def _categories(op: noise.Categories, ox: Builder, weights: Wire) -> Wire:
    weights, last = weights.cast("float64"), weights.ndim - 1
    if op.replacement:
        bounds = weights.op("CumSum", np.array(last))
        points = _noise(op, ox) * bounds[..., -1:]
        return (bounds[..., None, :-1] <= points[..., None]).sum([last + 1])
    waits = _waits(_noise(op, ox, shape=weights.shape)) / weights
    return waits.argsort(last).part(last, 0, op.shape[-1])


def _waits(uniform: Wire) -> Wire:
    """Exponential times, all above 0."""
    return -uniform.maximum(np.finfo("float64").tiny.item()).log()


register({
    noise.Randn: lambda op, ox: _noise(op, ox, "Normal") * op.std + op.mean,
    noise.Exponential: lambda op, ox: _waits(_noise(op, ox)) / op.rate,
    noise.Gumbel: lambda op, ox: -_waits(_noise(op, ox)).log(),
    noise.Coins: lambda op, ox: _noise(op, ox) < op.p,
    noise.DropoutMask: lambda op, ox: _noise(op, ox) >= op.p,
    noise.Randperm: lambda op, ox: _noise(op, ox).argsort(0),
})  # fmt: skip
