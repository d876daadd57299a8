"""The update rules, on arrays.

Each takes a parameter's values, its gradient, its state, the number of this step (from 1) and its
group's settings. It returns the new values, and puts the new arrays in `state`. A rule writes only
to arrays that it has made itself, since a graph or a trace may still hold the old ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace as Settings
from typing import TypeAlias

from adept.backend.base import Array, ArrayModule

State: TypeAlias = dict[str, Array]
Rule: TypeAlias = Callable[[ArrayModule, Array, Array, State, int, Settings], Array]


def _plus_scaled(base: Array, factor: float, other: Array) -> Array:
    """base + factor · other, in one new array."""
    result = other * factor
    result += base
    return result


def _effective(weight: Array, grad: Array, maximize: bool, weight_decay: float) -> Array:
    grad = -grad if maximize else grad
    return _plus_scaled(grad, weight_decay, weight) if weight_decay else grad


def _decayed(weight: Array, grad: Array, s: Settings) -> tuple[Array, Array]:
    """Weight decay acts on the gradient, or if it is decoupled on the weight itself."""
    grad = _effective(weight, grad, s.maximize, 0 if s.decoupled_weight_decay else s.weight_decay)
    if s.decoupled_weight_decay and s.weight_decay:
        weight = weight * (1 - s.lr * s.weight_decay)
    return weight, grad


def _running_mean(state: State, name: str, value: Array, decay: float) -> Array:
    """mean ← decay · mean + (1 − decay) · value, from zero."""
    old = state.get(name, 0.0)
    state[name] = mean = value - old
    mean *= 1 - decay
    mean += old
    return mean


def _running_square(state: State, name: str, grad: Array, decay: float) -> tuple[Array, Array]:
    """The same for grad², but so that an overflow stays inf. Also returns a spare array."""
    spare = grad * (1 - decay)
    spare *= grad
    state[name] = _plus_scaled(spare, decay, state[name]) if name in state else spare.copy()
    return state[name], spare


def _descend(xp: ArrayModule, weight: Array, rate: float, direction: Array, scale: Array) -> Array:
    """weight − rate · direction / scale, written over `scale`."""
    result = xp.divide(direction, scale, out=scale)
    result *= -rate
    result += weight
    return result


def sgd(xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings) -> Array:
    """velocity ← momentum · velocity + grad;  weight ← weight − lr · velocity."""
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    if s.momentum:
        if "momentum_buffer" in state:
            push = grad * (1 - s.dampening) if s.dampening else grad
            velocity = _plus_scaled(push, s.momentum, state["momentum_buffer"])
        else:
            velocity = grad.copy()
        state["momentum_buffer"] = velocity
        grad = _plus_scaled(grad, s.momentum, velocity) if s.nesterov else velocity
    return _plus_scaled(weight, -s.lr, grad)


def adam(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← weight − lr · mean / (√square + eps), from running means of grad and grad²."""
    beta1, beta2 = s.betas
    weight, grad = _decayed(weight, grad, s)
    mean = _running_mean(state, "exp_avg", grad, beta1)
    square, spare = _running_square(state, "exp_avg_sq", grad, beta2)
    if s.amsgrad:
        square = state["max_exp_avg_sq"] = xp.maximum(square, state.get("max_exp_avg_sq", 0.0))
    # The means start at zero, so they are too small by these factors. Correcting lr and eps
    # instead of the arrays saves two passes.
    mean_bias, root_bias = 1 - beta1**step, math.sqrt(1 - beta2**step)
    scale = xp.sqrt(square, out=spare)
    scale += s.eps * root_bias
    return _descend(xp, weight, s.lr * root_bias / mean_bias, mean, scale)


def rmsprop(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← weight − lr · grad / (√square + eps), from a running mean of grad²."""
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    square, spare = _running_square(state, "square_avg", grad, s.alpha)
    if s.centered:
        mean = _running_mean(state, "grad_avg", grad, s.alpha)
        square = xp.subtract(square, xp.square(mean, out=spare), out=spare)
    scale = xp.sqrt(square, out=spare)
    scale += s.eps
    if not s.momentum:
        return _descend(xp, weight, s.lr, grad, scale)
    velocity = xp.divide(grad, scale, out=scale)
    velocity += s.momentum * state.get("momentum_buffer", 0.0)
    state["momentum_buffer"] = velocity
    return _plus_scaled(weight, -s.lr, velocity)


def adagrad(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← weight − lr · grad / (√sum + eps), from the sum of every grad² so far."""
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    total = xp.square(grad)
    total += state.get("sum", s.initial_accumulator_value)
    state["sum"] = total
    scale = xp.sqrt(total)
    scale += s.eps
    return _descend(xp, weight, s.lr / (1 + (step - 1) * s.lr_decay), grad, scale)


def adadelta(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← weight − lr · delta, where delta = grad · √(mean delta² / mean grad²)."""
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    square, _ = _running_square(state, "square_avg", grad, s.rho)
    delta = grad * xp.sqrt((state.get("acc_delta", 0.0) + s.eps) / (square + s.eps))
    _running_square(state, "acc_delta", delta, s.rho)
    return _plus_scaled(weight, -s.lr, delta)


def adamax(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← weight − lr · mean / peak, where peak ← max(beta2 · peak, |grad| + eps)."""
    beta1, beta2 = s.betas
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    mean = _running_mean(state, "exp_avg", grad, beta1)
    peak = state["exp_inf"] = xp.maximum(xp.abs(grad) + s.eps, beta2 * state.get("exp_inf", 0.0))
    return _plus_scaled(weight, -s.lr / (1 - beta1**step), mean / peak)


def nadam_momentum(s: Settings, step: int) -> float:
    return float(s.betas[0] * (1 - 0.5 * 0.96 ** (step * s.momentum_decay)))


def nadam(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """Adam along a blend of this gradient and the next step's mean. `s` also has `mu_product`."""
    beta1, beta2 = s.betas
    weight, grad = _decayed(weight, grad, s)
    mean = _running_mean(state, "exp_avg", grad, beta1)
    square, _ = _running_square(state, "exp_avg_sq", grad, beta2)
    now, later = nadam_momentum(s, step), nadam_momentum(s, step + 1)
    blend = grad * ((1 - now) / (1 - s.mu_product)) + mean * (later / (1 - s.mu_product * later))
    return _descend(xp, weight, s.lr, blend, xp.sqrt(square / (1 - beta2**step)) + s.eps)


def radam(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """Adam, slowed while √square rests on few gradients. At first it is left out altogether."""
    beta1, beta2 = s.betas
    weight, grad = _decayed(weight, grad, s)
    mean = _running_mean(state, "exp_avg", grad, beta1)
    square, _ = _running_square(state, "exp_avg_sq", grad, beta2)
    rate, bias = s.lr / (1 - beta1**step), 1 - beta2**step
    most = 2 / (1 - beta2) - 1
    count = most - 2 * step * beta2**step / bias  # of the gradients, in effect
    if count <= 5:
        return _plus_scaled(weight, -rate, mean)
    trust = (count - 4) * (count - 2) * most / ((most - 4) * (most - 2) * count)
    return _descend(xp, weight, rate * math.sqrt(trust * bias), mean, xp.sqrt(square) + s.eps)


def asgd(
    xp: ArrayModule, weight: Array, grad: Array, state: State, step: int, s: Settings
) -> Array:
    """weight ← (1 − lambd · rate) · weight − rate · grad;  ax ← ax + share · (weight − ax)."""
    grad = _effective(weight, grad, s.maximize, s.weight_decay)
    weight = _plus_scaled(weight * (1 - s.lambd * s.rate), -s.rate, grad)
    if s.share == 1:
        state["ax"] = weight.copy()
    else:
        _running_mean(state, "ax", weight, 1 - s.share)
    return weight
