"""A convolution gives the same numbers however its windows are split into bands."""

import re

import numpy as np
import pytest

import adept
from adept.ops.layers import convolution
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum

ROWS = [row for row in load_rows() if re.search(r"conv(_transpose)?\dd", row.name)]


@pytest.mark.parametrize("elements", [1, 300])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_small_bands_give_the_same_values_and_gradients(row, elements, monkeypatch):
    def results():
        tensors = row.tensors(adept, row.arrays())
        outputs = row.run(adept, tensors)
        return [*outputs, *gradients(adept, weighted_sum(adept, outputs, 0), tensors)]

    whole = results()
    monkeypatch.setattr(convolution, "BAND_ELEMENTS", elements)
    for banded, expected in zip(results(), whole, strict=True):
        np.testing.assert_allclose(to_numpy(banded), to_numpy(expected), 1e-12, 1e-12)
