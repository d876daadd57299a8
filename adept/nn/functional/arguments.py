"""Reading the arguments that several families of functions share."""

from __future__ import annotations

import functools
import inspect
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from adept.backend.base import Shape
from adept.backend.foreign import type_name
from adept.graph.op import ShapeError
from adept.graph.state import local
from adept.tensors.arguments import Sizes
from adept.tensors.core import is_tensor
from adept.tensors.memory.writes import assign

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")


def written(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """`result`, or with `inplace` the input after it has become the result."""
    return assign(input, result) if inplace else result


def check_tensors(function: str, **operands: object) -> None:
    for name, operand in operands.items():
        if not is_tensor(operand):
            raise TypeError(
                f"{function} needs a tensor as its {name}, not {type_name(operand, advise=False)}. "
                "Convert it with adept.tensor(...)."
            )


def check_shapes(function: str, shape: Shape, **operands: Tensor | None) -> None:
    """Each operand that is given must have this shape."""
    for name, operand in operands.items():
        if operand is not None and not is_tensor(operand):
            check_tensors(function, **{name: operand})
        if operand is not None and operand.shape != shape:
            raise ShapeError(
                f"{function} needs its {name} to have shape {tuple(shape)}, "
                f"but it has {tuple(operand.shape)}."
            )


def check_constants(function: str, **operands: Tensor | None) -> None:
    """These operands get no gradient, so none may ask for one."""
    for name, operand in operands.items():
        if operand is not None and not is_tensor(operand):
            check_tensors(function, **{name: operand})
        if operand is not None and local.state.grad_enabled and operand._wants_gradient():
            raise RuntimeError(
                f"{function} has no derivative with respect to its {name}. Pass {name}.detach()."
            )


def per_dimension(name: str, given: Sizes, count: int, least: int) -> Shape:
    """One int for each of `count` spatial dimensions, from one for all or one for each."""
    listed = tuple(given) if isinstance(given, Sequence) else (given,)
    try:
        values = tuple([operator.index(value) for value in listed])
    except TypeError:
        raise TypeError(f"{name} must be an int or a tuple of ints, not {given!r}.") from None
    if len(values) not in (1, count):
        raise RuntimeError(f"{name} must be one int or a tuple of {count}, not {given!r}.")
    if min(values) < least:
        raise RuntimeError(f"{name} must be at least {least}, not {given!r}.")
    return values * count if len(values) == 1 else values


def check_spatial(function: str, input: Tensor, count: int) -> None:
    """The input must have channels and `count` spatial dimensions, and may have a batch."""
    check_tensors(function, input=input)
    if input.ndim not in (count + 1, count + 2) or 0 in input.shape[-count:]:
        sizes = ("L", "H, W", "D, H, W")[count - 1]
        raise ShapeError(
            f"{function} needs an input of shape (N, C, {sizes}) or (C, {sizes}), with {sizes} "
            f"above 0, but got {tuple(input.shape)}."
        )


def modern_reduction(
    reduction: str, size_average: bool | None, reduce: bool | None, stacklevel: int
) -> str:
    """A loss's `reduction`, or what the two older flags mean if either is given."""
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
        message = f'size_average and reduce are deprecated. Use reduction="{reduction}".'
        warnings.warn(message, stacklevel=stacklevel)
    return reduction


def checked_reduction(
    reduction: str, size_average: bool | None = None, reduce: bool | None = None
) -> str:
    reduction = modern_reduction(reduction, size_average, reduce, stacklevel=4)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()


def by_dimensions(function: Callable[Concatenate[int, P], R], count: int) -> Callable[P, R]:
    """Such as `conv2d` from `_conv`, whose first argument is the count of spatial dimensions."""

    @functools.wraps(function)
    def fixed(*args: P.args, **kwargs: P.kwargs) -> R:
        return function(count, *args, **kwargs)

    fixed.__name__ = fixed.__qualname__ = f"{function.__name__[1:]}{count}d"
    fixed.__doc__ = (function.__doc__ or "").replace("SIZES", ("L", "H, W", "D, H, W")[count - 1])
    vars(fixed)["__signature__"] = inspect.signature(functools.partial(function, count))
    return fixed
