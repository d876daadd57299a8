"""The scrubber's bars give each step's true gradient norm, or none."""

import io

import pytest

import adept
from adept import viz


def titles(root):
    return [bar["title"] for bar in viz.graph(root)._shown.for_browser()["bars"]]


def filled(turns, device="cpu"):
    w = adept.ones(turns, 300, dtype=adept.float64, device=device, requires_grad=True)
    with adept.record():
        table = w * 2
        for row in range(turns):
            table[row] = table[row - 1] * 0.5
        return (table * table).sum()


@pytest.mark.parametrize("saved", [False, True])
def test_a_gradient_that_a_later_step_edits_has_its_own_norm(device, saved):
    kept = adept.capture(filled(40, device))
    assert any(step.upstream[0].rebuild for step in kept.steps)
    expected = [step.upstream[0].placed() for step in kept.steps]
    expected = [float((d._backend.download(array) ** 2).sum() ** 0.5) for array, d in expected]
    if saved:
        file = io.BytesIO()
        kept.save(file)
        file.seek(0)
        kept = adept.load_pass(file)
    shown = viz.graph(kept)._shown.model.numbers.step_sizes
    assert shown.norm.tolist() == pytest.approx(expected)


def test_a_step_that_was_not_measured_claims_no_norm(monkeypatch):
    monkeypatch.setattr("adept.records.data._MOST_EDITS", 100)
    found = titles(filled(40))
    assert not any(title.endswith("gradient norm 0") for title in found)
    assert 0 < sum("gradient norm" not in title for title in found) < len(found)
