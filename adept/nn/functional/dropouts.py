"""Zeroing elements or channels at random."""

from __future__ import annotations

from typing import TYPE_CHECKING

from adept.backend.base import Shape
from adept.backend.devices import Device
from adept.backend.dtypes import bool_
from adept.graph.op import ShapeError
from adept.nn.functional.arguments import check_spatial, written
from adept.ops.layers.activations import Dropout
from adept.tensors.arguments import need_tensors
from adept.tensors.creation.noise import DropoutMask, drawn
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and divide the rest by `1 - p`."""
    need_tensors("dropout", input)
    return _drop(input, input.shape, p, training, inplace)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, for an input (N, C, L) or (C, L)."""
    need_tensors("dropout1d", input)
    if input.ndim not in (2, 3):
        raise ShapeError(f"dropout1d needs (N, C, L) or (C, L), but got {tuple(input.shape)}.")
    return _drop(input, (*input.shape[:-1], 1), p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, for an input (N, C, H, W). The channels are dimension 1."""
    need_tensors("dropout2d", input)
    if input.ndim < 2:
        raise ShapeError(f"dropout2d needs (N, C, H, W), but got {tuple(input.shape)}.")
    return _drop(input, (*input.shape[:2], *[1] * (input.ndim - 2)), p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels, for an input (N, C, D, H, W) or (C, D, H, W)."""
    check_spatial("dropout3d", input, 3)
    return _drop(input, (*input.shape[:-3], 1, 1, 1), p, training, inplace)


def _drop(input: Tensor, mask_shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    mask, scale = draw_mask(mask_shape, p, training, input.device)
    return input if mask is None else written(input, apply(Dropout(scale), input, mask), inplace)


def draw_mask(shape: Shape, p: float, training: bool, on: Device) -> tuple[Tensor | None, float]:
    """Which elements dropout keeps, unless that is all of them, and what it multiplies those by."""
    if not 0 <= p <= 1:
        raise ValueError(f"The dropout probability must be between 0 and 1, not {p}.")
    if not training or p == 0:
        return None, 1.0
    mask = drawn(DropoutMask(tuple(shape), bool_, float(p)), None, on)
    mask.name = "mask"
    return mask, 0.0 if p == 1 else 1 / (1 - float(p))
