"""The ONNX forms of the losses."""

from __future__ import annotations

from adept.ops.layers import classification, losses
from adept.programs.onnx.forms.lookup import form, register
from adept.programs.onnx.wires import Wire


def _terms(
    op: classification.LabelLoss, target: Wire, weight: Wire | None, like: Wire
) -> tuple[Wire, Wire, Wire]:
    """The labels, which of them count, and their shares, as columns."""
    target = target.cast("int64").reshape([target.size, 1])
    counted = ~target.eq(op.ignore_index)
    labels, shares = counted.where(target, 0), counted.cast(like.dtype)
    return labels, counted, shares if weight is None else shares * weight.take(labels)


def _loss(op: classification.LabelLoss, log_probs: Wire, target: Wire, weight: Wire | None) -> Wire:
    dim = classification.class_dim(log_probs.ndim)
    labels, counted, shares = _terms(op, target, weight, log_probs)
    rows = log_probs.moveaxis(dim, -1).reshape([labels.size, log_probs.shape[dim]])
    gains = rows.take_along(labels, 1) * shares
    if op.label_smoothing:
        spread = (rows if weight is None else rows * weight).mean([1])
        gains = (1 - op.label_smoothing) * gains + op.label_smoothing * spread
    losses = counted.where(-gains, 0)
    if op.reduction == "none":
        return losses
    return losses.sum() / shares.sum() if op.reduction == "mean" else losses.sum()


@form.register
def _nll_loss_backward(
    op: classification.NllLossBackward, upstream: Wire, target: Wire, weight: Wire | None
) -> Wire:
    dim = classification.class_dim(len(op.shape))
    classes = op.shape[dim]
    labels, counted, shares = _terms(op, target, weight, upstream)
    pull = -upstream.reshape([upstream.size, 1])
    pull = counted.where(pull / shares.sum() if op.reduction == "mean" else pull, 0)
    rows = pull.full([labels.size, classes], 0).put_along(labels, pull * shares, 1)
    if op.label_smoothing:
        evenly = pull * (op.label_smoothing / classes)
        rows = rows * (1 - op.label_smoothing) + (evenly if weight is None else evenly * weight)
    return rows.reshape([*op.shape[:dim], *op.shape[dim + 1 :], classes]).moveaxis(-1, dim)


def _caches(input: Wire) -> tuple[Wire, ...]:
    """Those of both cross-entropies."""
    dims = [classification.class_dim(input.ndim)]
    largest = input.reduce("ReduceMax", dims)
    terms = (input - largest).exp()
    return largest, terms.sum(dims), terms


@form.register
def _cross_entropy(
    op: classification.CrossEntropy, input: Wire, target: Wire, weight: Wire | None
) -> tuple[Wire, ...]:
    log_probs = input.op("LogSoftmax", axis=classification.class_dim(input.ndim))
    return _loss(op, log_probs, target, weight), *_caches(input)


@form.register
def _cross_entropy_backward(
    op: classification.CrossEntropyBackward,
    upstream: Wire,
    target: Wire,
    weight: Wire | None,
    input: Wire,
    *caches: Wire,
) -> Wire:
    dim = classification.class_dim(input.ndim)
    d: Wire = form(op.transposed(input.shape), upstream, target, weight)
    return d - input.op("Softmax", axis=dim) * d.sum([dim])


@form.register
def _soft_cross_entropy(
    op: classification.SoftCrossEntropy, input: Wire, target: Wire, weight: Wire | None
) -> tuple[Wire, ...]:
    dim = classification.class_dim(input.ndim)
    log_probs = input.op("LogSoftmax", axis=dim)
    wanted = op.weighted_target(target, None)
    if weight is not None:
        wanted = wanted * weight.reshape([weight.size, *[1] * (input.ndim - 2)])
    losses = -(log_probs * wanted).sum([dim])
    if op.reduction != "none":
        losses = losses.sum() / op.divisor(input.shape)
    return losses, *_caches(input)


def _reduce(op: losses.Loss, losses: Wire, weight: Wire | None = None) -> Wire:
    losses = losses if weight is None else losses * weight
    return losses if op.reduction == "none" else losses.sum() / op.divisor(losses.shape)


@form.register
def _mse_loss(op: losses.MseLoss, input: Wire, target: Wire) -> Wire:
    errors = input - target
    return _reduce(op, errors * errors)


def _huber(errors: Wire, delta: float) -> Wire:
    size = abs(errors)
    near = size.minimum(delta)
    return near * (size - 0.5 * near)


@form.register
def _binary_cross_entropy(
    op: losses.BinaryCrossEntropy, input: Wire, target: Wire, weight: Wire | None
) -> Wire:
    log_yes, log_no = input.log().maximum(-100), (-input).log1p().maximum(-100)
    return _reduce(op, (target - 1) * log_no - target * log_yes, weight)


@form.register
def _binary_cross_entropy_with_logits(
    op: losses.BinaryCrossEntropyWithLogits,
    input: Wire,
    target: Wire,
    weight: Wire | None,
    pos_weight: Wire | None,
) -> Wire:
    log_yes = input.log_sigmoid()
    if pos_weight is not None:
        log_yes = log_yes * (1 + (pos_weight - 1) * target)
    return _reduce(op, (1 - target) * input - log_yes, weight)


@form.register
def _kl_div(op: losses.KlDiv, input: Wire, target: Wire) -> Wire:
    if op.log_target:
        return _reduce(op, target.exp() * (target - input))
    return _reduce(op, target.eq(0).where(0, target * target.log()) - target * input)


register({
    classification.NllLoss: lambda op, input, target, weight: _loss(op, input, target, weight),
    losses.L1Loss: lambda op, input, target: _reduce(op, abs(input - target)),
    losses.HuberLoss: lambda op, input, target: _reduce(op, _huber(input - target, op.delta)),
    losses.SmoothL1Loss: lambda op, input, target:
        _reduce(op, _huber(input - target, op.beta) / op.beta),
})  # fmt: skip
