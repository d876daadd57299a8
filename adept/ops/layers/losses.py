"""Losses that compare an input with its target, element by element."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Elementwise, Op, Promotion, derivative
from adept.ops.half import narrow, wide
from adept.ops.layers.activations import LogSigmoid, log_sigmoid
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

LEAST_VARIANCE = float(np.float32(1e-12))  # keeps the slope finite at a probability of 0 or 1


class Loss(Op):
    """A loss per element, then their "mean", their "sum" or "none" of the two."""

    roles = frozenset({Role.LOSS})
    promotion = Promotion.FLOAT
    reduction: str

    def divisor(self, shape: Shape) -> int:
        """What the sum of losses of this shape is divided by."""
        if self.reduction == "batchmean":
            return shape[0] if shape else 1
        return math.prod(shape) if self.reduction == "mean" else 1

    def reduce(self, losses: Array) -> Array:
        if self.reduction == "none":
            return losses
        return narrow(wide(losses).sum() / self.divisor(losses.shape), losses)

    def chain(self, grad: Tensor, slope: Tensor, weight: Tensor | None = None) -> Tensor:
        """The gradient, given the slope of each element's own loss."""
        divisor = self.divisor(slope.shape)
        gradient = slope * (grad if divisor <= 1 else grad / divisor)
        return gradient if weight is None else gradient * weight

    def explain_shapes(self, *shapes: Shape) -> str | None:
        return Elementwise().explain_shapes(*shapes)

    def slope_formula(self, position: int, shapes: Sequence[Shape]) -> str:
        """The slope of one element's loss, which is what `derivative` is given here."""
        return super().formula(position, shapes)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        slope = self.slope_formula(position, shapes)
        divisor = self.divisor(np.broadcast_shapes(*shapes[:2]))
        if divisor <= 1:
            return f"{{grad}} * ({slope})"
        return f"let({{grad}} * (({slope}) / n), n={divisor})"


class MseLoss(Loss):
    def forward(self, xp: ArrayModule, input: Array, target: Array) -> Array:
        errors = input - target
        errors *= errors
        return self.reduce(errors)

    @derivative("2 * ({input} - {target})")
    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.chain(2 * grad, input - target)

    @derivative("2 * ({target} - {input})")
    def grad_target(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.grad_input(grad, target, input)


class L1Loss(Loss):
    name = "l1_loss"

    def forward(self, xp: ArrayModule, input: Array, target: Array) -> Array:
        return self.reduce(xp.abs(input - target))

    @derivative("sign({input} - {target})")
    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.chain(grad, (input - target).sign())

    @derivative("sign({target} - {input})")
    def grad_target(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.grad_input(grad, target, input)


def _huber(xp: ArrayModule, errors: Array, delta: float) -> Array:
    """Half the square up to `delta`, and a straight line from there."""
    size = xp.abs(errors)
    near = xp.minimum(size, delta)
    return near * (size - 0.5 * near)


class HuberLoss(Loss):
    delta: float

    def forward(self, xp: ArrayModule, input: Array, target: Array) -> Array:
        return self.reduce(_huber(xp, input - target, self.delta))

    @derivative("clamp({input} - {target}, -{delta}, {delta})")
    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.chain(grad, (input - target).clamp(-self.delta, self.delta))

    @derivative("clamp({target} - {input}, -{delta}, {delta})")
    def grad_target(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.grad_input(grad, target, input)


class SmoothL1Loss(Loss):
    name = "smooth_l1_loss"
    beta: float

    def forward(self, xp: ArrayModule, input: Array, target: Array) -> Array:
        return self.reduce(_huber(xp, input - target, self.beta) / self.beta)

    @derivative("clamp(({input} - {target}) / {beta}, -1, 1)")
    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.chain(grad, ((input - target) / self.beta).clamp(-1, 1))

    @derivative("clamp(({target} - {input}) / {beta}, -1, 1)")
    def grad_target(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        return self.grad_input(grad, target, input)


class BinaryLoss(Loss):
    weighted: bool

    def slope_formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.with_weight(super().slope_formula(position, shapes))

    def with_weight(self, slope: str) -> str:
        return f"{{weight}} * ({slope})" if self.weighted else slope


class BinaryCrossEntropy(BinaryLoss):
    """Logarithms stop at -100, so that a probability of 0 or 1 gives a finite loss."""

    promotion = Promotion.SAME_FLOAT

    def forward(self, xp: ArrayModule, input: Array, target: Array, weight: Array) -> Array:
        inside = xp.to_host(xp.stack([((x >= 0) & (x <= 1)).all() for x in (input, target)]))
        if not inside.all():
            what = "target" if inside[0] else "input"
            raise RuntimeError(
                f"binary_cross_entropy needs every element of its {what} between 0 and 1. If the "
                "input holds raw scores, use binary_cross_entropy_with_logits."
            )
        log_yes, log_no = xp.maximum(xp.log(input), -100.0), xp.maximum(xp.log1p(-input), -100.0)
        losses = (target - 1) * log_no - target * log_yes
        return self.reduce(losses if weight is None else losses * weight)

    @derivative("({input} - {target}) / max({input} * (1 - {input}), 1e-12)")
    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        variance = (input * (1 - input)).clamp(min=LEAST_VARIANCE)
        return self.chain(grad, (input - target) / variance, weight)

    @derivative("log((1 - {input}) / {input})")
    def grad_target(self, grad: Tensor, input: Tensor, weight: Tensor) -> Tensor:
        return self.chain(grad, (-input).log1p() - input.log(), weight)


class BinaryCrossEntropyWithLogits(BinaryLoss):
    """One op, as a loss put together from `abs` and `clamp` has the wrong slope at 0."""

    roles = frozenset({Role.LOSS, Role.TAKES_LOGITS})
    pos_weighted: bool

    def forward(
        self, xp: ArrayModule, input: Array, target: Array, weight: Array, pos_weight: Array
    ) -> Array:
        log_yes = log_sigmoid(xp, input)
        if pos_weight is not None:
            log_yes = log_yes * (1 + (pos_weight - 1) * target)
        losses = (1 - target) * input - log_yes
        return self.reduce(losses if weight is None else losses * weight)

    @derivative("sigmoid({input}) - {target}")
    def grad_input(
        self, grad: Tensor, input: Tensor, target: Tensor, weight: Tensor, pos_weight: Tensor | None
    ) -> Tensor:
        if pos_weight is None:
            return self.chain(grad, input.sigmoid() - target, weight)
        yes = pos_weight * target
        return self.chain(grad, (yes + 1 - target) * input.sigmoid() - yes, weight)

    @derivative("-{input}")
    def grad_target(
        self, grad: Tensor, input: Tensor, weight: Tensor, pos_weight: Tensor | None
    ) -> Tensor:
        slope = -input
        if pos_weight is not None:
            slope = slope - (pos_weight - 1) * LogSigmoid().apply(input)
        return self.chain(grad, slope, weight)

    def slope_formula(self, position: int, shapes: Sequence[Shape]) -> str:
        if not self.pos_weighted:
            return super().slope_formula(position, shapes)
        slopes = (
            "(1 - {target}) * sigmoid({input}) - {pos_weight} * {target} * sigmoid(-{input})",
            "(1 - {pos_weight}) * logsigmoid({input}) - {input}",
        )
        return self.with_weight(slopes[position])


class KlDiv(Loss):
    log_target: bool

    def forward(self, xp: ArrayModule, input: Array, target: Array) -> Array:
        if self.log_target:
            return self.reduce(xp.exp(target) * (target - input))
        entropy = xp.where(target == 0, target, target * xp.log(target))
        return self.reduce(entropy - target * input)

    def grad_input(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        chances = target.exp() if self.log_target else target
        return self.chain(grad, -chances.expand(np.broadcast_shapes(input.shape, target.shape)))

    def grad_target(self, grad: Tensor, input: Tensor, target: Tensor) -> Tensor:
        if self.log_target:
            return self.chain(grad, target.exp() * (target + 1 - input))
        return self.chain(grad, target.log() + 1 - input)

    def slope_formula(self, position: int, shapes: Sequence[Shape]) -> str:
        if self.log_target:
            return ("-exp({target})", "exp({target}) * ({target} + 1 - {input})")[position]
        return ("-{target}", "log({target}) + 1 - {input}")[position]
