"""Average pooling. The mean over a box is the mean along each of its dimensions in turn."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from adept.backend.base import Array, ArrayModule, Shape
from adept.ops.layers.resampling import Recipe, Resampling, Terms
from adept.ops.layers.windows import adaptive_ends


def _window_terms(
    length: int, count: int, kernel: int, stride: int, padding: int, count_padding: bool,
    divisor: int | None,
) -> Terms:  # fmt: skip
    sources = np.arange(count)[:, None] * stride - padding + np.arange(kernel)
    inside = (sources >= 0) & (sources < length)
    # With ceil_mode the last window may overhang even the padding. That part never counts.
    counted = sources < length + padding if count_padding else inside
    return Terms(sources, inside / (divisor or counted.sum(axis=1, keepdims=True)))


def _adaptive_terms(length: int, count: int) -> Terms:
    first, last = adaptive_ends(np, length, count)
    sources = first + np.arange((last - first).max() + 1)
    return Terms(sources, (sources <= last) / (last - first + 1))


class Averaging(Resampling):
    size: Shape  # the result's spatial size

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return "shared_over_windows({grad})"


class AvgPool2d(Averaging):
    kernel_size: Shape
    stride: Shape
    padding: Shape
    count_include_pad: bool
    divisor_override: int | None

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.resample(xp, x)

    def recipes(self) -> list[Recipe]:
        rest = None if self.divisor_override is None else 1
        divisors = [self.divisor_override] + [rest] * (len(self.size) - 1)
        windows = zip(self.size, self.kernel_size, self.stride, self.padding)
        return [
            Recipe(_window_terms, (*window, self.count_include_pad, divisor))
            for window, divisor in zip(windows, divisors)
        ]


class AdaptiveAvgPool2d(Averaging):
    def forward(self, xp: ArrayModule, x: Array) -> Array:
        return self.resample(xp, x)

    def recipes(self) -> list[Recipe]:
        return [Recipe(_adaptive_terms, (count,)) for count in self.size]


class AvgPool1d(AvgPool2d):
    pass


class AvgPool3d(AvgPool2d):
    pass


class AdaptiveAvgPool1d(AdaptiveAvgPool2d):
    pass


class AdaptiveAvgPool3d(AdaptiveAvgPool2d):
    pass
