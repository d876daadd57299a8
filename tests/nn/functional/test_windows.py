"""Seeded random geometries against PyTorch: values, gradients, and which ones are refused."""

import warnings

import numpy as np
import pytest

import adept
import adept.nn.functional
from tests.nn.functional.calls import row
from tests.ops.table import Data, real
from tests.ops.test_table import assert_same, results


def pair(rng, low, high):
    return tuple(int(n) for n in rng.integers(low, high + 1, 2))


def flip(rng):
    return bool(rng.integers(2))


def image(rng, channels=2):
    return real(2, channels, *pair(rng, 1, 8))


def conv(rng):
    groups, same = pair(rng, 1, 2)
    stride, padding = (1, "same") if same == 1 else (pair(rng, 1, 3), pair(rng, 0, 3))
    weight = real(4, 2, *pair(rng, 1, 4))
    x = image(rng, 2 * groups)
    return row("conv2d", x, weight, real(4), stride, padding, pair(rng, 1, 2), groups)


def conv_transpose(rng):
    weight, groups = real(2, 3, *pair(rng, 2, 4)), 1 + flip(rng)
    window = (pair(rng, 1, 3), pair(rng, 0, 1), pair(rng, 0, 1), groups, pair(rng, 2, 3))
    return row("conv_transpose2d", image(rng), weight, None, *window)


def max_pool(rng):
    shape = (2, 2, *pair(rng, 2, 8))
    tied = Data(lambda rng: rng.integers(-3, 0, shape).astype(float))
    window = (pair(rng, 1, 4), pair(rng, 1, 3), pair(rng, 0, 1), pair(rng, 1, 2))
    return row("max_pool2d", tied, *window, flip(rng), True)


def avg_pool(rng):
    window = (pair(rng, 1, 4), pair(rng, 1, 3), pair(rng, 0, 1))
    return row("avg_pool2d", image(rng), *window, flip(rng), flip(rng), 3 if flip(rng) else None)


def adaptive_pool(rng):
    name = "adaptive_avg_pool2d" if flip(rng) else "adaptive_max_pool2d"
    return row(name, image(rng), pair(rng, 1, 9))


def interpolate(rng):
    mode = str(rng.choice(["nearest", "nearest-exact", "bilinear", "bicubic", "area"]))
    corners = flip(rng) if mode.startswith("bi") else None
    if flip(rng):
        return row("interpolate", image(rng), pair(rng, 1, 12), None, mode, corners)
    scales = [float(scale) for scale in rng.choice([0.5, 0.75, 1, 1.5, 2, 2.75], 2)]
    return row("interpolate", image(rng), None, scales, mode, corners, flip(rng))


def pad(rng):
    mode = str(rng.choice(["constant", "reflect", "replicate", "circular"]))
    x = real(2, 2, *pair(rng, 3, 6))
    return row("pad", x, pair(rng, -1, 2) + pair(rng, 0, 4), mode)


@pytest.mark.parametrize(
    "draw", [conv, conv_transpose, max_pool, avg_pool, adaptive_pool, interpolate, pad]
)
def test_random_geometry_matches_pytorch(draw, device, torch):
    compared = 0
    for seed in range(80):
        sample = draw(np.random.default_rng(seed))
        arrays = sample.arrays()
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                expected = results(torch, sample, arrays, order=1)
        except RuntimeError:
            with pytest.raises(RuntimeError):
                results(adept, sample, arrays, device, 0)
            continue
        for ours, theirs in zip(results(adept, sample, arrays, device, 1), expected):
            assert_same(ours, theirs, 1e-9)
        compared += 1
    assert compared >= 30


def test_a_result_can_be_viewed_and_written_whatever_its_order_in_memory(device, torch):
    def run(T):
        x = T.arange(96.0, device=device if T is adept else "cpu").reshape(2, 3, 4, 4)
        y = T.nn.functional.max_pool2d(T.nn.functional.conv2d(x, x[:, :, :1, :1]), 2)
        y.view(2, -1)[1, 2:5] = -1
        return [y]

    assert_same(run(adept), run(torch), 0)
