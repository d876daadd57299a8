import math

import numpy as np
import pytest

import adept
from adept.records.measure import norms

CASES = [
    ([3.0, 4.0], 5), ([3e30, 4e30], 5e30), ([3e-30, 4e-30], 5e-30), ([0.0, 0.0], 0), (-2.0, 2),
    ([], 0), ([[1, 2], [2, 4]], 5), ([True, False], 1), (np.float16([3e4, 4e4]), 5e4),
    ([1, -math.inf], math.inf), ([math.inf, math.nan], math.nan),
]  # fmt: skip


def test_norms_are_right_alone_and_together(device):
    tensors = [adept.tensor(data, device=device) for data, _ in CASES]
    placed = [(tensor._array, tensor.device) for tensor in tensors]
    expected = pytest.approx([norm for _, norm in CASES], rel=1e-3, abs=0, nan_ok=True)
    assert norms(placed).tolist() == expected
    assert [norms([each])[0] for each in placed] == expected


def test_norms_of_differences(device):
    after, before = (adept.tensor([[3.0, 5.0], [3e30, 5e30]], device=device) - k for k in (0, 1))
    rows = [(row._live_array(), row.device) for row in (after[0], after[0], after[1])]
    minus = {1: before[0]._live_array(), 2: (after[1] / 2)._live_array()}
    assert norms(rows, minus).tolist() == pytest.approx([34**0.5, 2**0.5, 34**0.5 * 5e29])
