"""Limiting the size of gradients, between `backward()` and `optimizer.step()`."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import Device, run_each, sum_each, transfer
from adept.backend.dtypes import float32, promote_types
from adept.graph.state import local
from adept.ops.half import narrow, wide
from adept.tensors.arguments import need_tensors
from adept.tensors.creation.filled import zeros
from adept.tensors.memory.writes import store
from adept.tensors.tensor import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor], limit: float) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    need_tensors("Clipping", *listed)
    for loop in local.state.loops:
        loop.before_clip(listed, limit)
    return list(dict.fromkeys(each.grad for each in listed if each.grad is not None))


def _norm(xp: ArrayModule, x: Array, order: float) -> Array:
    x = wide(x)  # as squares soon overflow
    if order == 2:
        return xp.sqrt(xp.square(x).sum())
    if math.isinf(order):
        return xp.abs(x).max() if order > 0 else xp.abs(x).min()
    return (xp.abs(x) ** order).sum() ** (1 / order)


def _squares(xp: ArrayModule, x: Array) -> tuple[Array]:
    return (xp.square(wide(x)),)


def _norms(grads: list[Tensor], order: float) -> list[tuple[Array, Device]]:
    """The norms of some parts that together make up the gradients."""
    if order != 2:
        return [(g.device._backend.run(_norm, g._live_array(), order), g.device) for g in grads]
    sums = sum_each([(grad.device, (_squares, [grad._live_array()])) for grad in grads])
    return [(home._backend.run(lambda xp, x: xp.sqrt(x), total), home) for total, home in sums]


def _scaled(xp: ArrayModule, grad: Array, factor: Array) -> tuple[Array]:
    return (narrow(wide(grad) * factor, grad),)


def _store_all(grads: list[Tensor], results: Sequence[Sequence[Array]]) -> None:
    """The arrays are all made before any is stored, so running out of memory changes nothing."""
    for grad, (array,) in zip(grads, results):
        store(grad, array)
    for loop in local.state.loops:
        loop.after_clip()


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that, as one long vector, their norm is at most `max_norm`.

    Returns the norm that they had. Either value of `foreach` gives the same numbers.
    """
    order, max_norm = float(norm_type), float(max_norm)
    if order == 0:
        raise ValueError("norm_type=0 counts elements, which scaling cannot change.")
    grads = [grad for grad in _gradients(parameters, max_norm) if grad.numel()]
    if not grads:
        return zeros(())
    for grad in grads:
        grad._announce_read("clip_grad_norm_")
    home = grads[0].device
    norms = [transfer(norm, device, home) for norm, device in _norms(grads, order)]
    total = home._backend.run(lambda xp: _norm(xp, xp.stack(norms), order))
    if error_if_nonfinite and not np.isfinite(home._backend.download(total)):
        raise RuntimeError("The gradients' norm is inf or NaN, so they cannot be clipped.")
    dtype = functools.reduce(promote_types, [grad.dtype for grad in grads])
    result = Tensor._wrap(home._backend.cast(total, dtype.numpy), home)
    # Multiplying by 1 is quicker than asking a GPU whether it is needed.
    factor = home._backend.run(lambda xp: xp.minimum(max_norm / (total + 1e-6), 1.0))
    factors = {
        (device, kind): device._backend.cast(
            transfer(factor, home, device), promote_types(kind, float32).numpy
        )
        for device, kind in {(grad.device, grad.dtype) for grad in grads}
    }
    calls = [(g.device, (_scaled, [g._live_array(), factors[g.device, g.dtype]])) for g in grads]
    _store_all(grads, run_each(calls))
    return result


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Hold each element of the gradients between `-clip_value` and `clip_value`."""
    limit = float(clip_value)
    grads = _gradients(parameters, limit)

    def clipped(xp: ArrayModule, grad: Array) -> tuple[Array]:
        return (narrow(xp.minimum(xp.maximum(wide(grad), -limit), limit), grad),)

    _store_all(grads, run_each([(g.device, (clipped, [g._live_array()])) for g in grads]))
