"""The optimizers' settings. Their arithmetic is in `rules`.

`foreach` and `fused` choose among PyTorch's implementations of one rule. There is only one here,
so either value gives the same numbers.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from adept.graph.state import unobserved
from adept.optim import rules
from adept.optim.optimizer import Parameters
from adept.optim.stepping import RuleOptimizer
from adept.tensors.tensor import Tensor


def _settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """A constructor's `locals()`, less those that are not settings."""
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


class SGD(RuleOptimizer):
    """Gradient descent: `weight -= lr * grad`. With `momentum`, earlier steps carry on."""

    _rule = rules.sgd
    _state_names = ("momentum_buffer",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _settings(locals()))


class Adam(RuleOptimizer):
    """Steps along the recent mean gradient, divided by the gradient's recent size."""

    _rule = rules.adam
    _state_names = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the weights directly, not through the gradient."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **_settings(locals()), decoupled_weight_decay=True)


class RMSprop(RuleOptimizer):
    """Steps along the gradient, divided by its recent size. `alpha` sets how recent."""

    _rule = rules.rmsprop
    _state_names = ("step", "square_avg", "grad_avg", "momentum_buffer")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))


class Adagrad(RuleOptimizer):
    """Steps along the gradient, divided by the root of the sum of all its squares so far."""

    _rule = rules.adagrad
    _state_names = ("step", "sum")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _settings(locals()))


class Adadelta(RuleOptimizer):
    """Scales the gradient by the size of recent steps over its own. `rho` sets how recent."""

    _rule = rules.adadelta
    _state_names = ("step", "square_avg", "acc_delta")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))


class Adamax(RuleOptimizer):
    """Adam that divides by the largest recent gradient."""

    _rule = rules.adamax
    _state_names = ("step", "exp_avg", "exp_inf")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))


class RAdam(RuleOptimizer):
    """Adam with a warm-up of its own."""

    _rule = rules.radam
    _state_names = ("step", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))


class NAdam(RuleOptimizer):
    """Adam with Nesterov's momentum."""

    _rule = rules.nadam
    _state_names = ("step", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Parameters,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _own_settings(
        self, parameter: Tensor, step: int, settings: SimpleNamespace
    ) -> dict[str, float]:
        kept = self.state.get(parameter, {}).get("mu_product", 1)
        product = np.float32(kept._live_array() if isinstance(kept, Tensor) else kept)
        return {"mu_product": float(product * rules.nadam_momentum(settings, step))}


class ASGD(RuleOptimizer):
    """Gradient descent at a falling rate. The state `ax` is the weights' mean since step `t0`."""

    _rule = rules.asgd
    _state_names = ("step", "ax")
    _on_host = ("step", "eta", "mu")

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, _settings(locals()))

    def _own_settings(
        self, parameter: Tensor, step: int, settings: SimpleNamespace
    ) -> dict[str, float]:
        """Each step leaves `eta` and `mu` as the next one's `rate` and `share`."""
        kept, s = self.state.get(parameter, {}), settings
        with unobserved():
            rate, share = float(np.float32(float(kept.get("eta", s.lr)))), float(kept.get("mu", 1))
        eta = s.lr / (1 + s.lambd * s.lr * step) ** s.alpha
        return {"rate": rate, "share": share, "eta": eta, "mu": 1 / max(1, step - s.t0)}
