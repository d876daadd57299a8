"""All of a model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from adept.graph.op import ShapeError
from adept.graph.state import unobserved
from adept.tensors.arguments import need_tensors
from adept.tensors.structure.joining import cat
from adept.tensors.tensor import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, one after another. Gradients flow back through it."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy the elements of `vec` into the parameters, in the order of `parameters_to_vector`."""
    listed = list(parameters)
    need_tensors("vector_to_parameters", vec, *listed)
    counts = [parameter.numel() for parameter in listed]
    if vec.shape != (sum(counts),):
        raise ShapeError(
            f"The parameters have {sum(counts)} elements, but vec has shape {tuple(vec.shape)}."
        )
    vec._announce_read("vector_to_parameters")
    with unobserved():
        for parameter, part in zip(listed, vec.split(counts)):
            parameter.copy_(part.reshape(parameter.shape))
