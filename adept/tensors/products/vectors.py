"""The cross product and the Cartesian product."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.graph.op import ShapeError
from adept.tensors.arguments import need_tensors, real_dimension
from adept.tensors.creation.ranges import meshgrid
from adept.tensors.structure.joining import stack

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

__all__ = ["cartesian_prod", "cross"]


def cross(input: Tensor, other: Tensor, dim: int | None = None) -> Tensor:
    """The cross product of the 3-vectors along `dim`: by default, the first of size 3."""
    need_tensors("cross", input, other)
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else -1
    dim = real_dimension("cross", dim, input.ndim)
    if input.ndim != other.ndim or not input.shape[dim] == other.shape[dim] == 3:
        raise ShapeError(
            f"cross needs equally many dimensions, with size 3 along dimension {dim}, but got "
            f"{tuple(input.shape)} and {tuple(other.shape)}."
        )
    return input.roll(-1, dim) * other.roll(1, dim) - input.roll(1, dim) * other.roll(-1, dim)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to pick one element from every vector, as in `itertools.product`."""
    need_tensors("cartesian_prod", *tensors)
    if not tensors or any(tensor.ndim != 1 for tensor in tensors):
        shapes = [tuple(tensor.shape) for tensor in tensors]
        raise ShapeError(f"cartesian_prod needs one or more vectors, but got shapes {shapes}.")
    if len(tensors) == 1:
        return tensors[0]
    return stack([grid.flatten() for grid in meshgrid(*tensors, indexing="ij")], 1)
