"""Loss functions. Each gives the "mean" of its losses, their "sum", or with "none" all of them."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

from adept.backend import dtypes
from adept.backend.base import Shape
from adept.graph.op import ShapeError
from adept.nn.functional.arguments import (
    check_constants,
    check_shapes,
    check_tensors,
    checked_reduction,
)
from adept.ops.layers import losses as ops
from adept.ops.layers.classification import CrossEntropy, NllLoss, SoftCrossEntropy, class_dim
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error, `(input - target) ** 2`. With `weight`, the mean is a weighted one."""
    return _distance(
        ops.MseLoss(checked_reduction(reduction, size_average, reduce)), input, target, weight
    )


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error, `abs(input - target)`. With `weight`, the mean is a weighted one."""
    return _distance(
        ops.L1Loss(checked_reduction(reduction, size_average, reduce)), input, target, weight
    )


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off into a parabola where it is below `beta`."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss needs a beta of 0 or more, not {beta}.")
    reduction = checked_reduction(reduction, size_average, reduce)
    op = ops.SmoothL1Loss(reduction, float(beta)) if beta else ops.L1Loss(reduction)
    return _distance(op, input, target, None)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and a straight line beyond."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss needs a delta above 0, not {delta}.")
    return _distance(
        ops.HuberLoss(checked_reduction(reduction), float(delta)), input, target, weight
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each target class. `input` (N, C, ...) is a `log_softmax`.

    `weight` has one number per class. Targets equal to `ignore_index` do not count.
    """
    _check_classes("nll_loss", input, target, weight)
    _check_labels("nll_loss", input, target)
    op = NllLoss(checked_reduction(reduction, size_average, reduce), ignore_index, 0.0)
    return apply(op, input, target, weight)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The classification loss of raw scores (N, C, ...): `nll_loss` of their `log_softmax`.

    `target` holds class indices (N, ...), or class probabilities in the shape of the input.
    `weight` has one number per class. Indices equal to `ignore_index` do not count.
    `label_smoothing` spreads that fraction of each target evenly over the classes.
    """
    _check_classes("cross_entropy", input, target, weight)
    reduction, smoothing = (
        checked_reduction(reduction, size_average, reduce),
        float(label_smoothing),
    )
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0 and 1, not {label_smoothing}.")
    if target.dtype.is_floating_point and target.shape == input.shape:
        if ignore_index >= 0:
            raise RuntimeError("ignore_index works only with class indices as the target.")
        return apply(SoftCrossEntropy(reduction, smoothing), input, target, weight)
    _check_labels("cross_entropy", input, target)
    return apply(CrossEntropy(reduction, ignore_index, smoothing), input, target, weight)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-(target * log(input) + (1 - target) * log(1 - input))`, for probabilities."""
    op = ops.BinaryCrossEntropy(
        checked_reduction(reduction, size_average, reduce), weight is not None
    )
    _check_binary(op.name, input, target, weight=weight)
    return apply(op, input, target, weight)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, accurate for large scores too.

    `pos_weight` scales the loss of the positive targets.
    """
    reduction = checked_reduction(reduction, size_average, reduce)
    op = ops.BinaryCrossEntropyWithLogits(reduction, weight is not None, pos_weight is not None)
    _check_binary(op.name, input, target, weight=weight, pos_weight=pos_weight)
    return apply(op, input, target, weight, pos_weight)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, where `input` holds log-probabilities.

    `reduction="batchmean"` gives the Kullback-Leibler divergence per sample.
    """
    check_tensors("kl_div", input=input, target=target)
    if reduction != "batchmean":
        reduction = checked_reduction(reduction, size_average, reduce)
    if reduction == "mean":
        message = 'kl_div with reduction="mean" also divides by the number of classes. '
        warnings.warn(message + 'Use "batchmean" for the divergence itself.', stacklevel=2)
    return apply(ops.KlDiv(reduction, log_target), input, target)


def _distance(op: ops.Loss, input: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    check_tensors(op.name, input=input, target=target)
    if input.shape != target.shape:
        warnings.warn(
            f"{op.name} got an input of shape {tuple(input.shape)} and a target of shape "
            f"{tuple(target.shape)}. They are broadcast, which is probably not what you want. "
            "Give them the same shape.",
            stacklevel=3,
        )
    if weight is None:
        return apply(op, input, target)
    if weight.shape != input.shape:
        raise ValueError(f"{op.name} needs a weight of the input's shape {tuple(input.shape)}.")
    losses = apply(type(op)(**{**op.arguments(), "reduction": "none"}), input, target) * weight
    if op.reduction != "mean":
        return losses.sum() if op.reduction == "sum" else losses
    return losses.mean() if isinstance(op, ops.HuberLoss) else losses.sum() / weight.sum()


def _check_classes(function: str, input: Tensor, target: Tensor, weight: Tensor | None) -> None:
    check_tensors(function, input=input, target=target)
    if not input.ndim:
        raise ShapeError(f"{function} needs an input of shape (N, C, ...) or (C,), not a scalar.")
    if weight is not None:
        check_shapes(function, (input.shape[class_dim(input.ndim)],), weight=weight)
        check_constants(function, weight=weight)


def _check_labels(function: str, input: Tensor, target: Tensor) -> None:
    shape, dim = input._array.shape, class_dim(input.ndim)
    expected = shape[:dim] + shape[dim + 1 :]
    if target._array.shape != expected and not (dim == 0 and target.shape == (1,)):
        raise ShapeError(
            f"{function} takes the classes along dimension {dim}, so an input of shape "
            f"{tuple(shape)} needs class indices of shape {expected}, not {tuple(target.shape)}."
        )
    if target.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(
            f"{function} needs int64 class indices, not {target.dtype.name}. Convert with .long()."
        )


def _check_binary(function: str, input: Tensor, target: Tensor, **weights: Tensor | None) -> None:
    check_tensors(function, input=input, target=target)
    if input.shape != target.shape:
        raise ShapeError(
            f"{function} needs an input and a target of one shape, but got {tuple(input.shape)} "
            f"and {tuple(target.shape)}."
        )
    check_constants(function, **weights)
    for name, weight in weights.items():
        if weight is not None and not _broadcasts_to(weight.shape, input.shape):
            raise ShapeError(
                f"{function} cannot broadcast its {name} of shape {tuple(weight.shape)} to "
                f"{tuple(input.shape)}."
            )


def _broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(target))
    return len(shape) <= len(target) and all(size in (1, full) for size, full in pairs)
