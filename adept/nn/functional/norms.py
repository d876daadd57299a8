"""Normalization layers."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.backend.dtypes import float32, promote_types
from adept.graph.op import ShapeError
from adept.graph.saving import with_room
from adept.graph.state import local, unobserved
from adept.nn.functional.arguments import check_constants, check_shapes, check_tensors
from adept.nn.functional.resizing import pad
from adept.ops.layers import normalization as ops
from adept.tensors.arguments import Sizes, sizes
from adept.tensors.dispatch import apply, apply_many
from adept.tensors.dispatch.autocast import cast_operands
from adept.tensors.dispatch.operands import common_device
from adept.tensors.memory.writes import assign
from adept.tensors.reductions import spread, sums

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def layer_norm(
    input: Tensor,
    normalized_shape: Sizes,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions, of `normalized_shape`, mean 0 and variance 1; scale and shift."""
    shape = _last_dimensions("layer_norm", input, normalized_shape)
    _check_parameters("layer_norm", input, shape, weight=weight, bias=bias)
    return apply(ops.LayerNorm(float(eps), shape), input, weight, bias)


def rms_norm(
    input: Tensor, normalized_shape: Sizes, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """Divide the last dimensions, of `normalized_shape`, by their root mean square; then scale."""
    shape = _last_dimensions("rms_norm", input, normalized_shape)
    _check_parameters("rms_norm", input, shape, weight=weight)
    if eps is None:
        eps = float(np.finfo(promote_types(input.dtype, float32).numpy).eps)
    return apply(ops.RmsNorm(float(eps), shape), input, weight, None)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each of `num_groups` groups of channels, in each sample of (N, C, ...)."""
    channels = _channels("group_norm", input)
    if num_groups < 1 or channels % num_groups:
        raise ShapeError(f"group_norm cannot split {channels} channels into {num_groups} groups.")
    _check_parameters("group_norm", input, (channels,), weight=weight, bias=bias)
    return apply(ops.GroupNorm(float(eps), num_groups), input, weight, bias)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel of (N, C, ...), then scale and shift it.

    In training it uses the statistics of the batch, and moves the running ones towards them by
    the fraction `momentum`. Otherwise it uses the running ones.
    """
    running = {"running_mean": running_mean, "running_var": running_var}
    channels = _channels("batch_norm", input)
    _check_parameters("batch_norm", input, (channels,), weight=weight, bias=bias, **running)
    check_constants("batch_norm", **running)
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("batch_norm needs running_mean and running_var unless training.")
        return apply(ops.FixedBatchNorm(float(eps)), input, weight, bias, running_mean, running_var)

    if input.shape[0] * math.prod(input.shape[2:]) == 1:
        raise ValueError(
            "batch_norm needs more than 1 value per channel when training, but got shape "
            f"{tuple(input.shape)}. Use a larger batch, or call model.eval()."
        )
    op = ops.BatchNorm(float(eps))
    common_device(op, (input, running_mean, running_var))
    out, mean, _, variance = apply_many(op, input, weight, bias, with_caches=True)
    _announce_update(running_mean, running_var)
    if input.numel() and not local.state.buffers_frozen:
        count = input.numel() // channels
        with unobserved():
            if running_mean is not None:
                assign(running_mean, _moved(running_mean, mean, 1.0, momentum))
            if running_var is not None:  # this one is the unbiased estimate
                assign(running_var, _moved(running_var, variance, count / (count - 1), momentum))
    return out


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalize each channel of each sample of (N, C, ...), then scale and shift it.

    Any running statistics move towards the samples' average ones by the fraction `momentum`.
    With `use_input_stats=False` they are used instead.
    """
    running = {"running_mean": running_mean, "running_var": running_var}
    channels = _channels("instance_norm", input)
    _check_parameters("instance_norm", input, (channels,), weight=weight, bias=bias, **running)
    check_constants("instance_norm", **running)
    if not use_input_stats:
        if running_mean is None or running_var is None:
            raise RuntimeError("use_input_stats=False needs running_mean and running_var.")
        fixed = ops.FixedInstanceNorm(float(eps))
        return apply(fixed, input, weight, bias, running_mean, running_var)

    if math.prod(input.shape[2:]) == 1:
        raise ValueError(
            "instance_norm needs more than 1 value in each channel of a sample, but got shape "
            f"{tuple(input.shape)}."
        )
    op = ops.InstanceNorm(float(eps), channels)
    common_device(op, (input, running_mean, running_var))
    out = apply(op, input, weight, bias)
    _announce_update(running_mean, running_var)
    if input.numel() and not local.state.buffers_frozen:
        with unobserved():
            for kept, statistic in ((running_mean, sums.mean), (running_var, spread.var)):
                if kept is not None:
                    now = statistic(input.detach().flatten(2), 2).mean(0)
                    assign(kept, _moved(kept, now.to(kept.dtype), 1.0, momentum))
    return out


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide (N, C, ...) by `(k + alpha * m) ** beta`; `m` is `size` channels' mean square."""
    check_tensors("local_response_norm", input=input)
    if input.ndim < 3 or size < 1:
        raise ValueError(
            "local_response_norm needs an input of 3 or more dimensions and a size from 1 up, but "
            f"got {tuple(input.shape)} and {size}."
        )
    squares = pad(input.square(), (*[0, 0] * (input.ndim - 2), size // 2, (size - 1) // 2))
    return input / (k + alpha * squares.unfold(1, size, 1).mean(-1)) ** beta


def _announce_update(*statistics: Tensor | None) -> None:
    for recorder in local.state.recorders:
        for each in statistics:
            if each is not None:
                recorder.before_unseen_write(each)


def _moved(running: Tensor, now: Tensor, factor: float, momentum: float) -> Tensor:
    """A running statistic, the fraction `momentum` of the way to `now * factor`."""
    operands = running._live_array(), now._array, factor, float(momentum)
    moved = with_room(running.device._backend.run_fused, _move, *operands)
    return running._wrap(moved, running.device)


def _move(xp: ArrayModule, old: Array, new: Array, factor: float, momentum: float) -> Array:
    return old + momentum * (new.ravel() * factor - old)


def _check_parameters(function: str, input: Tensor, shape: Shape, **given: Tensor | None) -> None:
    check_shapes(function, shape, **given)
    allowed = (input.dtype, float32) if input.dtype.itemsize == 2 else (input.dtype,)
    for name, parameter in given.items():
        if parameter is None or parameter.dtype in allowed:
            continue
        if len({each.dtype for each in cast_operands(function, [input, parameter])}) > 1:
            raise RuntimeError(
                f"{function} needs operands of one dtype, but the input is {input.dtype.name} and "
                f"its {name} {parameter.dtype.name}. Convert one of them with .to(dtype)."
            )


def _channels(function: str, input: Tensor) -> int:
    check_tensors(function, input=input)
    if input.ndim < 2:
        raise ShapeError(f"{function} needs an input (N, C, ...), but got {tuple(input.shape)}.")
    return input.shape[1]


def _last_dimensions(function: str, input: Tensor, normalized_shape: Sizes) -> Shape:
    check_tensors(function, input=input)
    shape = sizes([normalized_shape])
    if not shape or input.shape[-len(shape) :] != shape:
        raise ShapeError(
            f"{function} needs an input whose shape ends in normalized_shape {shape}, "
            f"but got {tuple(input.shape)}."
        )
    return shape
