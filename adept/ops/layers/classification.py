"""Losses over classes. The classes lie along dimension 1, or 0 if there is no batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative, filled
from adept.ops.half import narrow, wide
from adept.ops.structure.regions import check_indices
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

# NumPy pays for each run of adjacent numbers, so short rows are better stored as long columns.
FEW_CLASSES = 32


def class_dim(ndim: int) -> int:
    return 1 if ndim > 1 else 0


def _class_formula(
    formula: str, shape: Shape, reduction: str, smoothing: float, chances: str, count: str
) -> str:
    """`formula`, with `t` defined as how much each log-probability counts, and `n` as `count`."""
    dim = class_dim(len(shape))
    if smoothing:
        chances = f"((1 - {{label_smoothing}}) * {chances} + {{label_smoothing}} / {shape[dim]})"
    per_class = f"aligned({{weight}}, {tuple(range(1, len(shape) - dim))})"
    parts = {
        "per_sample": f"({dim},)" if reduction == "none" else "()",
        "n": "n" if reduction == "mean" else "1",
        "per_class": per_class,
        "dim": dim,
    }
    return filled(f"let({formula}, t={per_class} * {chances}, n={count})", **parts)


def _caches(xp: ArrayModule, scores: Array) -> tuple[Array, Array, Array]:
    """Each sample's largest score, the sum of its `exp(scores - largest)`, and those terms.

    The first two stay apart, as a log-sum-exp would round away the differences among large scores.
    A GPU is short of memory, and the CPU of time, so only the CPU keeps the terms.
    """
    dim, scores, on_cpu = class_dim(scores.ndim), wide(scores), isinstance(scores, np.ndarray)
    if on_cpu and scores.ndim == 2 and scores.shape[1] <= FEW_CLASSES:
        scores = scores.copy(order="F")
    largest = scores.max(axis=dim, keepdims=True)
    terms = scores - largest
    total = xp.exp(terms, out=terms).sum(axis=dim, keepdims=True)
    return largest, total, terms if on_cpu else xp.empty((0,), dtype=terms.dtype)


def _flat_positions(xp: ArrayModule, labels: Array, classes: int) -> Array:
    """Where each label lies in the rows laid end to end. One index is quicker than two."""
    return xp.arange(0, labels.size * classes, classes) + labels


class LabelLoss(Op):
    """A loss whose target is one class index per sample."""

    promotion = Promotion.SAME_FLOAT
    unpromoted: ClassVar[tuple[str, ...]] = ("target",)
    reduction: str
    ignore_index: int
    label_smoothing: float

    def labels(self, target: Array) -> tuple[Array, Array]:
        """Flat, per sample: its class (0 if it is ignored), and whether it counts, or None."""
        labels = target.ravel().astype("int64", copy=False)
        is_plain = type(labels) is np.ndarray and labels.size
        if is_plain and labels.item(labels.argmin()) > self.ignore_index:  # quicker than `min`
            return labels, None
        counted = labels != self.ignore_index
        if isinstance(counted, np.ndarray) and np.count_nonzero(counted) == counted.size:
            return labels, None
        return labels * counted, counted

    def shares(self, labels: Array, counted: Array, weight: Array) -> Array:
        """How much each sample counts, or None if each counts once."""
        if weight is None:
            return counted
        return wide(weight)[labels] if counted is None else wide(weight)[labels] * counted

    def averaged(self, total: Array, count: int, shares: Array) -> Array:
        if self.reduction != "mean":
            return total
        return total / (count if shares is None else shares.sum(dtype=total.dtype))

    def checked_labels(self, xp: ArrayModule, target: Array, classes: int) -> tuple[Array, Array]:
        labels, counted = self.labels(target)
        try:
            check_indices(xp, labels, classes, wrap=False)
        except IndexError as error:
            raise IndexError(f"targets must be classes from 0 to {classes - 1}: {error}") from None
        return labels, counted

    def loss(
        self, xp: ArrayModule, scores: Array, target: Array, weight: Array, *offsets: Array
    ) -> Array:
        """The log-probabilities are the scores less the `offsets`: one number a sample."""
        dim = class_dim(scores.ndim)
        classes = scores.shape[dim]
        labels, counted = self.checked_labels(xp, target, classes)
        shares = self.shares(labels, counted, weight)
        rows = xp.moveaxis(scores, dim, -1) if scores.ndim > 2 else scores
        rows = rows.reshape(labels.size, classes)
        gains = rows[xp.arange(labels.size), labels]
        for offset in offsets:
            gains -= offset.ravel()
            rows = rows - offset.reshape(labels.size, 1) if self.label_smoothing else rows
        if shares is not None:
            gains *= shares
        if self.label_smoothing:
            spread = (rows if weight is None else rows * weight).sum(axis=1) / classes
            gains = (1 - self.label_smoothing) * gains + self.label_smoothing * spread
        losses = -gains if counted is None else xp.where(counted, -gains, 0.0)
        return self.reduced(losses, shares, target.shape if dim else ())

    def reduced(self, losses: Array, shares: Array, shape: Shape) -> Array:
        """`losses` are flat, and `shape` is that of the samples."""
        if self.reduction == "none":
            return losses.reshape(shape)
        return self.averaged(losses.sum(), losses.size, shares)

    def pulls(self, xp: ArrayModule, upstream: Array, target: Array, weight: Array) -> Any:
        """Per sample: its class, the gradient of its gain, and that times its share."""
        labels, counted = self.labels(target)
        shares = self.shares(labels, counted, weight)
        pull = self.averaged(-wide(upstream).ravel(), labels.size, shares)
        if counted is not None:
            pull = xp.where(counted, pull, 0.0)
        return labels, pull, pull if weight is None else pull * shares

    def spread(self, grad: Tensor, target: Tensor, weight: Tensor, shape: Shape) -> Tensor:
        """The gradient of the log-probabilities."""
        return self.transposed(shape).apply(grad, target, weight)

    def transposed(self, shape: Shape) -> NllLossBackward:
        return NllLossBackward(self.reduction, self.ignore_index, self.label_smoothing, shape)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.defining(super().formula(position, shapes), shapes[0], bool(shapes[2]))

    def defining(self, formula: str, shape: Shape, is_weighted: bool) -> str:
        """`shape` is that of the scores."""
        dim, ignored = class_dim(len(shape)), "{target} == {ignore_index}"
        samples = math.prod(shape[:dim] + shape[dim + 1 :])
        count = f"count({{target}} != {{ignore_index}}, {samples})"
        if is_weighted:
            count = f"total(zero_where({{weight}}[{{target}}], {ignored}))"
        formula = filled(
            f"zero_where({formula}, aligned({ignored}, {dim}))",
            t="t" if is_weighted or self.label_smoothing else "one_hot({target})",
            sum_of_t="sum(t, {dim})" if is_weighted else 1,
        )
        settings = self.reduction, self.label_smoothing
        return _class_formula(formula, shape, *settings, "one_hot({target})", count)


class NllLoss(LabelLoss):
    def forward(self, xp: ArrayModule, input: Array, target: Array, weight: Array) -> Array:
        return narrow(self.loss(xp, wide(input), target, weight), input)

    @derivative("aligned({grad}, {per_sample}) * (-{t} / {n})")
    def grad_input(
        self, grad: Tensor, target: Tensor, weight: Tensor, input_shape: Shape
    ) -> Tensor:
        return self.spread(grad, target, weight, input_shape)


class NllLossBackward(LabelLoss):
    """The transpose of `NllLoss`, which is linear in its input."""

    shape: Shape

    def forward(self, xp: ArrayModule, upstream: Array, target: Array, weight: Array) -> Array:
        dim = class_dim(len(self.shape))
        classes = self.shape[dim]
        labels, pull, at_label = self.pulls(xp, upstream, target, weight)
        rows = xp.zeros((labels.size, classes), dtype=pull.dtype)
        rows[xp.arange(labels.size), labels] = at_label
        if self.label_smoothing:
            rows *= 1 - self.label_smoothing
            evenly = pull[:, None] * (self.label_smoothing / classes)
            rows += evenly if weight is None else evenly * weight
        rows = narrow(rows, upstream).reshape(*self.shape[:dim], *self.shape[dim + 1 :], classes)
        return xp.moveaxis(rows, -1, dim) if rows.ndim > 2 else rows

    @derivative("nll_loss({grad}, {target}, {weight})")
    def grad_upstream(self, grad: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        op = NllLoss(self.reduction, self.ignore_index, self.label_smoothing)
        return op.apply(grad, target, weight)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return Op.formula(self, position, shapes)


class CrossEntropy(LabelLoss):
    """`NllLoss` of the log-softmax."""

    roles = frozenset({Role.SOFTMAX, Role.TAKES_LOGITS})
    caches = statistics = ("largest", "total", "terms")
    on_arrays = True

    def forward(
        self, xp: ArrayModule, input: Array, target: Array, weight: Array
    ) -> tuple[Array, ...]:
        scores = wide(input)
        largest, total, terms = _caches(xp, scores)
        loss = self.loss(xp, scores, target, weight, largest, xp.log(total))
        return narrow(loss, input), largest, total, terms

    @derivative("aligned({grad}, {per_sample}) * ((softmax({input}) * {sum_of_t} - {t}) / {n})")
    def grad_input(
        self, grad: Tensor, input: Tensor, target: Tensor, weight: Tensor, largest: Tensor,
        total: Tensor, terms: Tensor,
    ) -> Tensor:  # fmt: skip
        op = CrossEntropyBackward(self.reduction, self.ignore_index, self.label_smoothing)
        return op.apply(grad, target, weight, input, largest, total, terms)


class CrossEntropyBackward(LabelLoss):
    """`d - softmax(input) * sum(d)`, where `d` is the gradient of the log-probabilities."""

    unpromoted = ("target", "largest", "total", "terms")

    def forward(
        self, xp: ArrayModule, upstream: Array, target: Array, weight: Array, input: Array,
        largest: Array, total: Array, terms: Array,
    ) -> Array:  # fmt: skip
        if terms.shape != input.shape:
            terms = xp.exp(input - largest)
        if self.label_smoothing or input.ndim != 2:
            d = self.transposed(input.shape).forward(xp, wide(upstream), target, weight)
            return narrow(d - terms * (d.sum(axis=class_dim(d.ndim), keepdims=True) / total), input)
        labels, _, at_label = self.pulls(xp, upstream, target, weight)  # all else in `d` is 0
        rows = xp.ascontiguousarray(terms * (-at_label[:, None] / total))
        rows.reshape(-1)[_flat_positions(xp, labels, input.shape[1])] += at_label
        return narrow(rows, input)

    def _centered(self, grad: Tensor, input: Tensor) -> tuple[Tensor, Tensor]:
        """`grad` less its expected value, and the probabilities."""
        dim = class_dim(input.ndim)
        probs = input.softmax(dim)
        return grad - (grad * probs).sum(dim, keepdim=True), probs

    @derivative("nll_loss({grad} - sum({grad} * softmax({input}), {dim}), {target}, {weight})")
    def grad_upstream(self, grad: Tensor, target: Tensor, weight: Tensor, input: Tensor) -> Tensor:
        op = NllLoss(self.reduction, self.ignore_index, self.label_smoothing)
        return op.apply(self._centered(grad, input)[0], target, weight)

    @derivative(
        "softmax({input}) * ({grad} - sum({grad} * softmax({input}), {dim})) "
        "* aligned({upstream}, {per_sample}) * {sum_of_t} / {n}"
    )
    def grad_input(
        self, grad: Tensor, upstream: Tensor, target: Tensor, weight: Tensor, input: Tensor
    ) -> Tensor:
        centered, probs = self._centered(grad, input)  # the way through the statistics counts too
        d = self.spread(upstream, target, weight, grad.shape)
        return -centered * probs * d.sum(class_dim(grad.ndim), keepdim=True)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        formula, scores = Op.formula(self, position, shapes), shapes[3]
        if position == 0:
            return filled(formula, dim=class_dim(len(scores)))
        return self.defining(formula, scores, bool(shapes[2]))


class SoftCrossEntropy(Op):
    """Cross-entropy whose target holds a probability for each class."""

    name = "cross_entropy"
    roles = frozenset({Role.SOFTMAX, Role.TAKES_LOGITS})
    caches = statistics = ("largest", "total", "terms")
    promotion = Promotion.FLOAT
    reduction: str
    label_smoothing: float

    def weighted_target(self, target: Array, weight: Array) -> Array:
        """How much each log-probability counts. It takes arrays or tensors."""
        if self.label_smoothing:
            classes = target.shape[class_dim(target.ndim)]
            target = target * (1 - self.label_smoothing) + self.label_smoothing / classes
        return self._weighted(target, weight)

    def _weighted(self, values: Array, weight: Array) -> Array:
        return values if weight is None else values * weight.reshape(-1, *[1] * (values.ndim - 2))

    def divisor(self, shape: Shape) -> int:
        return math.prod(shape) // shape[class_dim(len(shape))] if self.reduction == "mean" else 1

    def _per_sample(self, grad: Tensor, shape: Shape) -> Tensor:
        if self.reduction == "none":
            return grad.unsqueeze(class_dim(len(shape)))
        return grad / self.divisor(shape)

    def forward(
        self, xp: ArrayModule, input: Array, target: Array, weight: Array
    ) -> tuple[Array, ...]:
        largest, total, terms = _caches(xp, input)
        log_probs = input - largest
        log_probs -= xp.log(total)
        losses = -(log_probs * self.weighted_target(target, weight)).sum(axis=class_dim(input.ndim))
        if self.reduction != "none":
            losses = losses.sum() / self.divisor(input.shape)
        return narrow(losses, input), largest, total, terms

    @derivative("aligned({grad}, {per_sample}) * ((softmax({input}) * sum(t, {dim}) - t) / {n})")
    def grad_input(
        self, grad: Tensor, input: Tensor, target: Tensor, weight: Tensor, largest: Tensor,
        total: Tensor, terms: Tensor,
    ) -> Tensor:  # fmt: skip
        dim = class_dim(input.ndim)
        pull: Tensor = self._per_sample(grad, input.shape) * self.weighted_target(target, weight)
        if input._wants_gradient():  # for a second derivative; the caches have no history
            return input.softmax(dim) * pull.sum(dim, keepdim=True) - pull
        if terms.shape != input.shape:
            terms = (input - largest).exp()
        return terms * (pull.sum(dim, keepdim=True) / total) - pull

    @derivative(
        "aligned({grad}, {per_sample}) "
        "* (({label_smoothing} - 1) * {per_class} * log_softmax({input}) / {n})"
    )
    def grad_target(self, grad: Tensor, input: Tensor, weight: Tensor) -> Tensor:
        pull = self._per_sample(grad, input.shape) * (self.label_smoothing - 1)
        log_probs: Tensor = self._weighted(input.log_softmax(class_dim(input.ndim)), weight)
        return pull * log_probs

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        formula, shape = super().formula(position, shapes), shapes[0]
        settings = self.reduction, self.label_smoothing
        return _class_formula(formula, shape, *settings, "{target}", str(self.divisor(shape)))
