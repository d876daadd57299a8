"""A loop over a tensor's rows is summarised and saved at the cost of the rows."""

import numpy as np
import pytest

import adept
from adept.capturing.logs import bounded
from adept.records import running
from adept.records.clues import first_of_each
from adept.records.data import Data, summary_of
from adept.records.summary import read
from tests.capturing.test_summaries import AMPLE, numbers, recording
from tests.records.files import reloaded
from tests.records.test_summary import check, draw
from tests.tensors.views.test_linear_work import (
    ROWS,
    WIDTH,
    by_index_tensors,
    filled,
    through_a_reshape,
    through_a_view,
)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(running, "_PIECE", 500)
    monkeypatch.setattr(running, "_LEAST_SIZE", 2000)


@pytest.mark.parametrize("seed", range(4))
def test_a_running_summary_equals_the_whole_array(seed, small_pieces):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        array = draw(rng)
        if array.size < 2:
            continue
        summary, index = running.RunningSummary(array.copy()), np.arange(array.size)
        along = np.moveaxis(index.reshape(array.shape), rng.integers(array.ndim), 0)
        for _ in range(4):
            positions = np.ravel(along[rng.integers(len(along))])
            elements = rng.choice(array.ravel(), positions.size)
            if array.dtype.kind == "f" and rng.random() < 0.5:
                elements[:] = rng.choice([0, 1, np.nan, np.inf, -np.inf])
            array.flat[positions] = elements
            summary.write(positions, elements)
            check(read(array.shape, array.dtype, summary.reduced()), array)
            np.testing.assert_array_equal(summary.first_of_each(), first_of_each(np, array))


def assert_alike(record, whole, every=1):
    for left, right in list(zip(numbers(record), numbers(whole), strict=True))[::every]:
        got, wanted = summary_of(left), summary_of(right)
        for field in ("shape", "zeros", "infs", "nans"):
            assert getattr(got, field) == getattr(wanted, field)
        for field in ("norm", "std", "low", "high"):
            assert getattr(got, field) == pytest.approx(getattr(wanted, field), rel=1e-4)
        np.testing.assert_allclose(got.grid, wanted.grid, rtol=1e-5, atol=1e-6 * wanted.peak)


def from_two_rows(table, row):
    for at in range(2, ROWS):
        table[at] = (table[at - 1] + table[at - 2]) / 2 + row


@pytest.mark.parametrize(
    ("fill", "device"),
    [
        (from_two_rows, "cpu"),
        (through_a_view, "cpu"),
        (through_a_reshape, "cpu"),
        (by_index_tensors, "cuda:0"),
    ],
)
def test_a_saved_fill_has_every_version_and_makes_few_whole(
    fill, device, monkeypatch, simulated_gpus
):
    monkeypatch.setattr(running, "_LEAST_SIZE", 2000)
    with adept.record():
        table, _ = filled(adept, fill, device, True)
        kept = adept.capture((table * table).sum())
    placed, made_whole = Data.placed, []

    def counted(data):
        found = placed(data)
        if data.rebuild is not None and found[0].size == ROWS * WIDTH:
            made_whole.append(data)
        return found

    with monkeypatch.context() as patched:
        patched.setattr(Data, "placed", counted)
        loaded, small = reloaded(kept), reloaded(kept, max_mib=0.05)
        again = reloaded(loaded, max_mib=0.05)
    assert len(made_whole) < 12
    for left, right in list(zip(numbers(loaded), numbers(kept), strict=True))[::29]:
        (array, on), (wanted, there) = left.placed(), right.placed()
        np.testing.assert_array_equal(on._backend.download(array), there._backend.download(wanted))
    assert_alike(small, kept, every=23)
    assert "incomplete" not in repr(again)


def by_rows(table, x):
    for at in range(len(x)):
        table[at] = x[at].sin() + table[at - 1]


def by_columns(table, x):
    columns = table.view(-1, len(x))
    for at in range(len(x)):
        columns[:, at] = x[[at, at]].sum(0)


@pytest.mark.parametrize("fill", [by_rows, by_columns])
def test_a_table_larger_than_the_limit_keeps_numbers_for_each_turn(fill, device, monkeypatch):
    monkeypatch.setattr(bounded, "_LEAST_FOR_SUMMARIES", 0)

    def run(limit):
        adept.manual_seed(0)
        x = adept.randn(12, 48_000).to(device).requires_grad_()
        with recording(limit) as log:
            table = adept.zeros_like(x)
            fill(table, x)
            loss = (table * x).sum()
            del table
            loss.backward()
            log.trim()
        assert log.nbytes <= limit
        return adept.capture(loss)

    small = run(1 << 21)
    assert "incomplete" not in repr(small)
    assert_alike(small, run(AMPLE), every=3)
