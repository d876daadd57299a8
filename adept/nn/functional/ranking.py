"""Losses that rank scores or pull embeddings together. They are put together from ordinary ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.foreign import refuse_pytorch
from adept.graph.op import ShapeError
from adept.nn.functional.activations import logsigmoid
from adept.nn.functional.arguments import check_tensors, checked_reduction, reduced
from adept.nn.functional.similarity import pairwise_distance
from adept.tensors.dispatch.autocast import cast_as_one_op

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


@cast_as_one_op
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `input1` is from leading by `margin`; or `input2`, where `target` is -1 and not 1."""
    reduction = checked_reduction(reduction, size_average, reduce)
    _check_alike("margin_ranking_loss", input1=input1, input2=input2, target=target)
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


@cast_as_one_op
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The distance `input` where `target` is 1; where it is -1, how far that is below `margin`."""
    reduction = checked_reduction(reduction, size_average, reduce)
    check_tensors("hinge_embedding_loss", input=input, target=target)
    apart = (margin - input).clamp(min=0).masked_fill(target == 1, 0)
    return reduced(apart + input.masked_fill(target == -1, 0), reduction)


@cast_as_one_op
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`: the logistic loss, for targets of 1 and -1."""
    reduction = checked_reduction(reduction, size_average, reduce)
    _check_alike("soft_margin_loss", input=input, target=target)
    return reduced(-logsigmoid(target * input), reduction)


@cast_as_one_op
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The multi-class hinge: how far the target's score is from leading each other by `margin`."""
    reduction = checked_reduction(reduction, size_average, reduce)
    check_tensors("multi_margin_loss", input=input, target=target)
    refuse_pytorch("multi_margin_loss", weight)
    if p not in (1, 2) or input.ndim not in (1, 2) or target.numel() != input.shape[:-1].numel():
        raise ValueError(
            "multi_margin_loss needs p=1 or 2, scores (N, C) and a target for each row."
        )
    chosen = target.reshape(*input.shape[:-1], 1)
    gaps = (margin - input.gather(-1, chosen) + input).relu().scatter(-1, chosen, 0)
    losses = (gaps**p).mean(-1)
    return reduced(losses if weight is None else losses * weight[chosen[..., 0]], reduction)


@cast_as_one_op
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """How far `anchor` is from being nearer to `positive` than to `negative`, by `margin`.

    With `swap`, `negative` must keep that far from `positive` too.
    """
    reduction = checked_reduction(reduction, size_average, reduce)
    _check_alike("triplet_margin_loss", anchor=anchor, positive=positive, negative=negative)
    if margin <= 0:
        raise ValueError(f"triplet_margin_loss needs a margin above 0, not {margin}.")
    near, far = (pairwise_distance(anchor, other, p, eps) for other in (positive, negative))
    if swap:
        far = far.minimum(pairwise_distance(positive, negative, p, eps))
    return reduced((margin + near - far).clamp(min=0), reduction)


@cast_as_one_op
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`1 - cosine` of two rows where `target` is 1, and its excess over `margin` where it is -1."""
    reduction = checked_reduction(reduction, size_average, reduce)
    _check_alike("cosine_embedding_loss", input1=input1, input2=input2)
    check_tensors("cosine_embedding_loss", target=target)
    if target.ndim > 1 or input1.ndim != target.ndim + 1:
        raise ShapeError(
            "cosine_embedding_loss needs inputs (N, D) and a target (N,), or (D,) and a 0-d one, "
            f"but got {tuple(input1.shape)} and {tuple(target.shape)}."
        )
    squared1, squared2 = (rows.square().sum(-1) + 1e-12 for rows in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (squared1 * squared2).sqrt()
    apart = (cosine - margin).clamp(min=0).where(target == -1, 0)
    return reduced((1 - cosine).where(target == 1, apart), reduction)


def _check_alike(function: str, **operands: Tensor) -> None:
    check_tensors(function, **operands)
    if len({operand.ndim for operand in operands.values()}) > 1:
        shapes = ", ".join(f"{name} {tuple(each.shape)}" for name, each in operands.items())
        raise ShapeError(f"{function} needs equal numbers of dimensions, but got {shapes}.")
