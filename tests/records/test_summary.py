"""A summary has the statistics of the whole array, whatever is in it and wherever it is."""

import math
import sys

import numpy as np
import pytest

import adept
from adept.backend.devices import CPU
from adept.records import figures
from adept.records.summary import block_shape, matrix_shape, summarise

SHAPES = [
    (),
    (1,),
    (0,),
    (3, 0),
    (7,),
    (5000,),
    (33, 49),
    (70, 130),
    (9000, 1),
    (130, 300),
    (20, 900),
    (3, 30_000),
    (2050, 17),
    (5, 3, 40, 21),
]
DTYPES = ["float32", "float32", "float64", "float16", "int64", "int32", "uint8", "bool"]


def draw(rng):
    shape, dtype = SHAPES[rng.integers(len(SHAPES))], np.dtype(rng.choice(DTYPES))
    if dtype.kind != "f":
        return np.asarray(rng.integers(-100, 100, shape) * rng.integers(0, 2, shape)).astype(dtype)
    limit = math.log10(np.finfo(dtype).max) - 4
    scale = 10 ** rng.choice([0, 0, limit, -limit, rng.uniform(-limit, limit)])
    offset = rng.choice([0, 0, 1, 100, -100])
    array = np.array(
        (rng.standard_normal(shape) * rng.choice([1, 1, 1, 0]) + offset) * scale, dtype
    )
    for special in (0, -0.0, np.inf, -np.inf, np.nan, -np.nan):
        share = rng.choice([0, 0, 0, 0, 0.001, 0.3, 1], p=[0.2] * 4 + [0.1, 0.07, 0.03])
        array[rng.random(shape) < share] = special
    return array


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("seed", range(6))
def test_a_summary_equals_the_whole_array(seed, device, simulated_gpus, monkeypatch):
    monkeypatch.setattr(figures, "_DEVICE_PIECE", 4000)  # so that pieces have to be combined
    monkeypatch.setattr(figures, "_HOST_PIECE", 4000 if seed % 2 else figures._HOST_PIECE)
    monkeypatch.setattr(figures, "_LEAST_FOR_SCAN", 5000)
    rng = np.random.default_rng(seed)
    for _ in range(60):
        array = draw(rng)
        tensor = adept.tensor(array, device=device)
        if array.ndim > 1 and rng.random() < 0.5:
            array, tensor = array.swapaxes(0, 1), tensor.transpose(0, 1)
        check(summarise(tensor._frozen_array(), tensor.device), array)


@pytest.mark.parametrize("seed", range(6))
def test_a_scan_gives_the_thumbnail_that_plain_reductions_give(seed, monkeypatch):
    monkeypatch.setattr(figures, "_HOST_PIECE", 4000 if seed % 2 else figures._HOST_PIECE)
    rng = np.random.default_rng(seed)
    for _ in range(60):
        array = draw(rng)
        if array.dtype.kind == "f" and array.ndim == 2:  # stripes of one sign, and some outliers
            signs = np.where(np.arange(len(array)) // rng.integers(1, 40) % 2, -1, 1)[:, None]
            outliers = 1 + 9 * (rng.random(array.shape) < 0.001)
            array = (abs(array) * signs * outliers).astype(array.dtype)
        grids = []
        for least in (1, math.inf):
            monkeypatch.setattr(figures, "_LEAST_FOR_SCAN", least)
            check(summary := summarise(array, CPU), array)
            grids.append(summary.grid)
        np.testing.assert_array_equal(*grids)


def check(summary, array):
    every = array.astype(np.float64)
    finite = every[np.isfinite(every)]
    assert summary.shape == array.shape and summary.whole_numbers == (array.dtype.kind != "f")
    counts = (every == 0).sum(), np.isinf(every).sum(), np.isnan(every).sum()
    assert (summary.zeros, summary.infs, summary.nans) == counts
    if finite.size:
        assert (summary.low, summary.high) == (finite.min(), finite.max())
        unit = abs(finite).max() or 1
        scaled = finite / unit
        assert summary.mean / unit == pytest.approx(scaled.mean(), abs=1e-5)
        assert summary.std / unit == pytest.approx(scaled.std(), rel=1e-4, abs=1e-7)
        norm = min(float(np.linalg.norm(scaled)) * float(unit), sys.float_info.max)
        assert summary.norm == pytest.approx(norm, rel=1e-5, abs=0)
    matrix = every.reshape(matrix_shape(array.shape))
    tall, wide = block_shape(matrix.shape)
    for (row, column), cell in list(np.ndenumerate(summary.grid))[::7]:
        block = matrix[row * tall : (row + 1) * tall, column * wide : (column + 1) * wide]
        assert math.isnan(cell) if np.isnan(block).any() else cell in block


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_few_elements_have_the_same_figures_by_the_short_way(dtype):
    random = np.random.default_rng(0)
    for _ in range(100):
        flat = random.normal(size=random.integers(2, 40)) * 10.0 ** random.integers(-30, 30)
        flat[: random.integers(3)] = random.choice([0, 0, math.inf, math.nan])
        with np.errstate(all="ignore"):
            short, long = (
                f(np, flat.astype(dtype)) for f in (figures.figures_of, figures.figures_by_row)
            )
        np.testing.assert_array_equal(short, long)
