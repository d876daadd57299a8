"""Reading and checking the arguments that many functions share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from adept.backend.base import Shape
from adept.backend.foreign import is_pytorch_tensor, type_name
from adept.graph.op import ShapeError
from adept.tensors.core import TensorCore

Dims: TypeAlias = int | Sequence[int] | None
Sizes: TypeAlias = int | Sequence[int]


def need_tensors(name: str, *operands: object) -> None:
    for operand in operands:
        if not isinstance(operand, TensorCore):
            raise TypeError(
                f"{name} takes tensors, not {type_name(operand, advise=False)}. Convert it with "
                "adept.tensor(...), or join a list of tensors with adept.stack(...)."
            )


def need_mask(name: str, mask: object) -> None:
    if not isinstance(mask, TensorCore):
        raise TypeError(f"{name} needs a tensor as its mask, not {type_name(mask)}.")
    if mask._array.dtype.kind != "b":
        raise RuntimeError(
            f"{name} needs a boolean mask, such as `x > 0`, not {mask._array.dtype}. Use .bool()."
        )


def number(value: Any, what: str) -> float:
    """An argument as a Python number. A NumPy scalar or a tensor of one element will do."""
    if type(value) is float or type(value) is int:
        return value
    is_several = is_pytorch_tensor(value) and value.numel() != 1
    plain_value = value.item() if hasattr(value, "item") and not is_several else value
    if not isinstance(plain_value, int | float):
        raise TypeError(f"{what} must be a number, not {type_name(value)}.")
    return plain_value


def python_number(given: float) -> float:
    """A Python number, since a NumPy scalar would widen a float32 result."""
    number = float(given)
    return int(number) if number.is_integer() else number


def dimension(dim: int, ndim: int) -> int:
    """`dim` counted from the left. As in PyTorch, a 0-d tensor takes 0 and -1."""
    dim, count = operator.index(dim), ndim or 1
    if not -count <= dim < count:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], "
            f"but got {dim})."
        )
    return dim % count


def real_dimension(name: str, dim: int, ndim: int) -> int:
    """`dimension`, for a function that has no meaning on a 0-d tensor."""
    if not ndim:
        raise ShapeError(f"{name} needs a tensor with at least one dimension, not a 0-d one.")
    return dimension(dim, ndim)


def dimensions(dims: Dims, ndim: int) -> tuple[int, ...]:
    """The sorted dimensions that a reduction collapses. None, or an empty list, means all."""
    if dims is None:
        return tuple(range(ndim))
    listed = dims if isinstance(dims, Sequence) else (dims,)
    found = sorted([dimension(dim, ndim) for dim in listed])
    if len(set(found)) < len(found):
        raise RuntimeError(f"A dimension appears more than once in {tuple(listed)}.")
    return tuple(found) if found and ndim else tuple(range(ndim))


def sizes(given: Sequence[Any]) -> Shape:
    """The ints of `f(2, 3)` or `f((2, 3))`, from `f`'s `*args`."""
    if len(given) == 1 and isinstance(given[0], tuple | list):
        given = given[0]
    try:
        return tuple([operator.index(size) for size in given])
    except TypeError:
        raise TypeError(f"Sizes and dimensions must be integers, not {tuple(given)!r}.") from None


def sizes_once(listed: Sequence[Any], named: Sizes | None) -> Shape:
    """The ints of `f(2, 3)`, `f((2, 3))` or `f(shape=(2, 3))`, from `*args` and the keyword."""
    if named is None:
        return sizes(listed)
    if listed:
        raise TypeError(f"Give the numbers once, not both {tuple(listed)} and {named}.")
    return sizes([named])
