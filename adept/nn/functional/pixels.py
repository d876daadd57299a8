"""Moving values between an image's channels and its pixels."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING

from adept.graph.op import ShapeError
from adept.nn.functional.arguments import check_tensors
from adept.ops.layers import pixels as ops
from adept.tensors.dispatch import apply

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


def _check(function: str, input: Tensor, factor: int) -> None:
    check_tensors(function, input=input)
    if input.ndim < 3:
        raise ShapeError(f"{function} needs an input (..., C, H, W), not {tuple(input.shape)}.")
    if factor < 1:
        raise RuntimeError(f"{function} needs a factor of at least 1, not {factor}.")


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread each r² channels over r by r pixels: (..., C·r², H, W) gives (..., C, H·r, W·r)."""
    _check("pixel_shuffle", input, upscale_factor)
    channels, r = input.shape[-3], operator.index(upscale_factor)
    if channels % r**2:
        raise ShapeError(
            f"pixel_shuffle by {r} needs a multiple of {r**2} channels, not {channels}."
        )
    return apply(ops.PixelShuffle(r), input)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The reverse of `pixel_shuffle`: (..., C, H·r, W·r) gives (..., C·r², H, W)."""
    _check("pixel_unshuffle", input, downscale_factor)
    (height, width), r = input.shape[-2:], operator.index(downscale_factor)
    if height % r or width % r:
        raise ShapeError(f"pixel_unshuffle cannot divide {height} by {width} pixels by {r}.")
    return apply(ops.PixelUnshuffle(r), input)
