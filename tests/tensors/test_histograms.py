import math

import numpy as np
import pytest

import adept
from tests.ops.table import to_numpy

CALLS = [
    "x.histogram()",
    "T.histogram(x, 7, density=True)",
    "T.histogram(x, 4, range=(-1.0, 1.0), weight=x * x)",
    "T.histogram(x.round(), x.new_tensor([-1, 0, 0.5, 2]), density=True)",
    "T.histogram(x * 0, 3)",
    "T.histogram(x[:0], 3)",
    "T.histogram(x[0, 0], 2)",
    "T.histogram(odd, 2, range=(0.0, 1.0))",
    "[x.histc()]",
    "[T.histc(x.round(), 4, -2, 2)]",
    "[T.histc(x * 0 + 3, 5)]",
    "[T.histc(x[:0], 3)]",
    "[T.histc(odd, 2, 0, 1)]",
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", CALLS)
def test_matches_pytorch(call, dtype, device, torch):
    x = np.random.default_rng(0).standard_normal((20, 30)).astype(dtype)
    odd = np.array([math.nan, math.inf, -math.inf, 0, 0.5, 1], dtype)
    ours, theirs = (
        eval(call, {"T": T, "x": T.tensor(x, device=on), "odd": T.tensor(odd, device=on)})
        for T, on in ((adept, device), (torch, "cpu"))
    )
    for mine, expected in zip(ours, theirs, strict=True):
        assert mine.device == adept.device(device)
        np.testing.assert_allclose(to_numpy(mine), to_numpy(expected), 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(
    "call",
    ["x.histc(0)", "x.histc(3, 2, 1)", "x.long().histogram()", "(x / 0).histogram()",
     "x.histogram(3, weight=x[:1])", "x.histogram(x[None])"],
)  # fmt: skip
def test_refuses_what_pytorch_does(call, torch):
    for T in (adept, torch):
        with pytest.raises(RuntimeError):
            eval(call, {"x": T.ones(3)})


@pytest.mark.parametrize("length", range(1, 18))
def test_binary_search_agrees_with_numpy_at_every_length(length, device):
    sequence, values = np.sort(np.random.default_rng(length).integers(0, 9, length)), range(-1, 10)
    tensors = adept.tensor(sequence, device=device), adept.tensor(list(values), device=device)
    for side in ("left", "right"):
        found = adept.searchsorted(*tensors, side=side)
        assert found.tolist() == np.searchsorted(sequence, values, side).tolist()
